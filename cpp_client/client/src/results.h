// A vector's latest results, gathered from its workers' frames.
#pragma once

#include <span>
#include <vector>

#include "agentclient/vector_env.h"
#include "session.h"
#include "values.h"

namespace agentclient {

class Results {
 public:
  struct Row {
    double reward = 0;
    bool terminated = false, truncated = false;
    Value info;
    std::optional<Step::Final> final;
    std::vector<Value> variable;  // By leaf, for those of variable size.
  };
  // A copy of it all, for a snapshot.
  struct Memory {
    std::vector<Row> rows;
    std::vector<std::byte> columns;  // One after another.
  };

  // If `session` has every environment, the observations live in its result frame.
  Results(const Space& observation_space, int num_envs, const Session* session, const Warn& warn);
  Results(const Results&) = delete;

  // Takes in a worker's results for `envs`, and its side message.
  void gather(const Session& from, std::span<const int> envs, std::string_view packed_side);
  // The same from a record of a tape, which may lack the observations.
  void gather_rows(std::span<const int> envs, std::string_view rows, bool has_observations);
  void gather_side(std::span<const int> envs, std::string_view packed_side);
  // The bytes that each environment takes in those rows.
  std::size_t record_width(bool has_observations) const;
  // Hands over the results of `envs`. Their observations stay, for `observation_of`.
  Step take(std::vector<int> envs, bool with_observations = true);
  Value observation_of(int env) const;
  bool has_ended(int env) const { return rows_[env].terminated || rows_[env].truncated; }
  Memory memory() const;
  void put_back(const Memory& memory);

 private:
  // The rows of one leaf, if its size is fixed.
  struct Column {
    DType dtype;
    Shape row_shape;
    std::size_t row_size;
    std::span<std::byte> bytes;

    std::span<std::byte> row(int env) const { return bytes.subspan(env * row_size, row_size); }
  };

  Array copy_rows(const Column& column, const std::vector<int>& envs) const;
  Value join(const Space& space, int env, std::size_t& leaf) const;

  Space space_;
  const Warn& warn_;
  std::vector<std::optional<Column>> columns_;
  std::vector<Array> own_memory_;
  bool has_variable_leaves_ = false;
  std::vector<Row> rows_;
};

}  // namespace agentclient

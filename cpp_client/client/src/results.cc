#include "results.h"

#include <algorithm>

namespace agentclient {
namespace {

Shape with_rows(std::size_t rows, Shape shape) {
  shape.insert(shape.begin(), static_cast<std::int64_t>(rows));
  return shape;
}

}  // namespace

Results::Results(const Space& observation_space, int num_envs, const Session* session,
                 const Warn& warn)
    : space_(observation_space), warn_(warn), rows_(num_envs) {
  const std::vector<Leaf> leaves = space_.leaves();
  columns_.resize(leaves.size());
  own_memory_.reserve(leaves.size());
  const bool is_whole = session && session->num_envs == num_envs;
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const Space& space = leaves[leaf].space;
    has_variable_leaves_ |= !space.has_fixed_size();
    if (!space.has_fixed_size()) continue;
    const std::size_t row_size = element_count(space.shape) * space.dtype.size;
    const std::optional<Slot> slot = is_whole ? session->layout().observations[leaf] : std::nullopt;
    const std::span<std::byte> bytes =
        slot ? slot->rows(session->link().frames.results, 0, num_envs)
             : own_memory_.emplace_back(space.dtype, with_rows(num_envs, space.shape)).bytes();
    columns_[leaf] = {space.dtype, space.shape, row_size, bytes};
  }
  for (Row& row : rows_) row.variable.resize(columns_.size());
}

void Results::gather(const Session& from, std::span<const int> envs, std::string_view packed_side) {
  const Layout& layout = from.layout();
  for (const int env : envs) {
    const auto in_frame = [&](const Slot& slot) {
      return slot.rows(from.link().frames.results, env - from.first_env);
    };
    for (std::size_t leaf = 0; leaf < columns_.size(); ++leaf) {
      const auto& slot = layout.observations[leaf];
      const auto& column = columns_[leaf];
      if (slot && column && !own_memory_.empty())
        std::ranges::copy(in_frame(*slot), column->row(env).begin());
    }
    Row& row = rows_[env];
    std::memcpy(&row.reward, in_frame(layout.rewards).data(), sizeof row.reward);
    row.terminated = in_frame(layout.terminated)[0] != std::byte{0};
    row.truncated = in_frame(layout.truncated)[0] != std::byte{0};
  }
  gather_side(envs, packed_side);
}

std::size_t Results::record_width(bool has_observations) const {
  std::size_t width = sizeof(double) + 2 + 3;  // The reward, the two flags, and their tags.
  for (const auto& column : columns_)
    width += column && has_observations ? column->row_size + 1 : 0;
  return width;
}

void Results::gather_rows(std::span<const int> envs, std::string_view rows, bool has_observations) {
  if (rows.size() != envs.size() * record_width(has_observations))
    throw std::invalid_argument("a tape's records do not fit the layout");
  const char* next = rows.data();
  const auto read = [&](void* into, std::size_t size) {
    if (size) std::memcpy(into, std::exchange(next, next + size), size);
  };
  for (const auto& column : columns_) {
    if (column && has_observations)
      read(column->row(envs[0]).data(), envs.size() * column->row_size);
  }
  for (const int env : envs) read(&rows_[env].reward, sizeof(double));
  for (const int env : envs) rows_[env].terminated = *next++ != 0;
  for (const int env : envs) rows_[env].truncated = *next++ != 0;
}

void Results::gather_side(std::span<const int> envs, std::string_view packed_side) {
  for (const int env : envs) rows_[env].info = Value::Map(), rows_[env].final.reset();
  if (packed_side.empty() && !has_variable_leaves_) return;
  const Value side = packed_side.empty() ? Value() : unpack(packed_side, warn_);
  const Value *leaves = side.find("leaves"), *finals = side.find("finals");
  if (const Value* replaced = side.find("replaced")) {
    for (const Value& name : replaced->list())
      warn_(printable(name.text()) + " is not plain data, so it arrives as its repr");
  }
  std::vector<Value> infos = read_infos(side, envs.size());
  for (std::size_t at = 0; at < envs.size(); ++at) {
    Row& row = rows_[envs[at]];
    for (std::size_t leaf = 0; leaf < columns_.size(); ++leaf) {
      if (columns_[leaf]) continue;
      const Value* column = leaves ? leaves->find(leaf) : nullptr;
      if (!column || at >= column->list().size())
        throw std::invalid_argument("a value of variable size is missing from the side message");
      row.variable[leaf] = column->list()[at];
    }
    row.info = std::move(infos[at]);
    if (const Value* final = finals ? finals->find(at) : nullptr) {
      if (final->list().size() != 2)
        throw std::invalid_argument("a final observation is malformed");
      row.final = {final->list()[0], final->list()[1]};
    }
  }
}

// `envs` ascend.
Array Results::copy_rows(const Column& column, const std::vector<int>& envs) const {
  Shape shape = with_rows(envs.size(), column.row_shape);
  if (envs.size() == rows_.size()) return {column.dtype, std::move(shape), column.bytes};
  Array rows(column.dtype, std::move(shape));
  auto out = rows.bytes().begin();
  for (const int env : envs) out = std::ranges::copy(column.row(env), out).out;
  return rows;
}

Step Results::take(std::vector<int> envs, bool with_observations) {
  Step step;
  const auto reserve = [&](auto&... each) { (each.reserve(envs.size()), ...); };
  reserve(step.rewards, step.terminated, step.truncated, step.infos, step.finals);
  for (std::size_t leaf = 0; with_observations && leaf < columns_.size(); ++leaf) {
    if (const auto& column = columns_[leaf]) {
      step.observations.emplace_back(copy_rows(*column, envs));
    } else {
      Value::List rows;
      for (const int env : envs) rows.push_back(rows_[env].variable[leaf]);
      step.observations.emplace_back(std::move(rows));
    }
  }
  for (const int env : envs) {
    Row& row = rows_[env];
    step.rewards.push_back(row.reward);
    step.terminated.push_back(row.terminated);
    step.truncated.push_back(row.truncated);
    step.infos.push_back(std::move(row.info));
    step.finals.push_back(std::move(row.final));
  }
  step.env_ids = std::move(envs);
  return step;
}

Results::Memory Results::memory() const {
  Memory memory{rows_, {}};
  for (const auto& column : columns_) {
    if (column)
      memory.columns.insert(memory.columns.end(), column->bytes.begin(), column->bytes.end());
  }
  return memory;
}

void Results::put_back(const Memory& memory) {
  rows_ = memory.rows;
  auto next = memory.columns.begin();
  for (const auto& column : columns_) {
    if (column)
      next = std::ranges::copy_n(next, std::ssize(column->bytes), column->bytes.begin()).in;
  }
}

Value Results::observation_of(int env) const {
  std::size_t leaf = 0;
  return join(space_, env, leaf);
}

Value Results::join(const Space& space, int env, std::size_t& leaf) const {
  if (space.kind == Space::Kind::kTuple) {
    Value::List items;
    for (const Space& child : space.children) items.push_back(join(child, env, leaf));
    return items;
  }
  if (space.kind == Space::Kind::kDict) {
    Value::Map entries;
    for (std::size_t i = 0; i < space.children.size(); ++i)
      entries.emplace_back(space.keys[i], join(space.children[i], env, leaf));
    return entries;
  }
  const std::size_t index = leaf++;
  const auto& column = columns_[index];
  if (!column) return rows_[env].variable[index];
  return Array(column->dtype, column->row_shape, column->row(env));
}

}  // namespace agentclient

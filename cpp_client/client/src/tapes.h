// A sequence on its way: what each worker is still to do, and the tapes that they have returned.
// envserver/wire/frames/tapes.py describes those.
#pragma once

#include <string>
#include <vector>

#include "actions.h"

namespace agentclient {

class Tapes {
 public:
  struct Record {
    std::string rows, side, choice;
  };

  // `request` has all but `first` and the actions.
  Tapes(pb::Sequence request, std::size_t workers)
      : request_(std::move(request)), given_(workers), records_(workers) {}

  // Keeps the actions that the worker's rows of the frame hold, as those of its next step.
  void add_actions(std::size_t number, const Worker& worker, std::string side);
  // For the steps that the worker has yet to take.
  std::string message(std::size_t worker) const;
  bool is_finished(std::size_t worker) const { return records_[worker].size() == steps(); }
  // Returns the new records.
  std::span<const Record> add(std::size_t worker, std::string_view tape);

  std::size_t steps() const { return request_.steps(); }
  bool has_observations() const { return !request_.last_only(); }
  const Record& record(std::size_t worker, std::size_t step) const {
    return records_[worker][step];
  }
  std::vector<Choice> choices(std::span<const Worker> workers, const Space& action_space) const;

  bool has_moved = false;  // Whether any environment may have taken a step.

 private:
  pb::Sequence request_;
  std::vector<std::vector<Record>> given_, records_;  // By worker, and then by step.
};

}  // namespace agentclient

#include "tapes.h"

#include <numeric>

#include "values.h"

namespace agentclient {

void Tapes::add_actions(std::size_t number, const Worker& worker, std::string side) {
  const Session& session = *worker.session;
  std::string rows;
  std::size_t tags = 0;
  for (const auto& slot : session.layout().actions) {
    if (!slot) continue;
    const auto own = slot->rows(session.link().frames.actions, worker.first_env - session.first_env,
                                worker.num_envs);
    rows.append(reinterpret_cast<const char*>(own.data()), own.size());
    tags += worker.num_envs;
  }
  rows.append(tags, '\0');
  given_[number].push_back({std::move(rows), std::move(side), {}});
}

std::string Tapes::message(std::size_t worker) const {
  pb::Sequence request = request_;
  request.set_first(records_[worker].size());
  for (std::size_t step = request.first(); step < given_[worker].size(); ++step) {
    request.add_action_rows(given_[worker][step].rows);
    request.add_action_sides(given_[worker][step].side);
  }
  return request.SerializeAsString();
}

std::span<const Tapes::Record> Tapes::add(std::size_t worker, std::string_view tape) {
  const Value unpacked = unpack(tape);
  std::vector<Record>& records = records_[worker];
  const std::size_t count = unpacked.list().size(), left = steps() - records.size();
  if (count > left || (count == 0 && left > 0))
    throw std::invalid_argument("a tape has another number of steps than was asked for");
  for (const Value& record : unpacked.list()) {
    const Value::List& parts = record.list();
    if (parts.size() != 3) throw std::invalid_argument("a tape's records are incomplete");
    records.push_back({parts[0].text(), parts[1].text(), parts[2].text()});
  }
  has_moved = true;
  return std::span(records).last(count);
}

std::vector<Choice> Tapes::choices(std::span<const Worker> workers,
                                   const Space& action_space) const {
  const std::vector<std::int64_t>& counts = action_space.counts;
  const std::size_t elements = element_count(action_space.shape),
                    flags = std::reduce(counts.begin(), counts.end());
  const DType dtype = counts.empty() ? DType::of<float>() : DType::of<std::int64_t>();
  std::vector<Choice> choices(steps());
  for (std::size_t step = 0; step < steps(); ++step) {
    for (std::size_t worker = 0; worker < workers.size(); ++worker) {
      const std::string& bytes = record(worker, step).choice;
      const std::size_t count = workers[worker].num_envs, size = count * elements * dtype.size;
      if (bytes.size() != size && bytes.size() != size + count * flags)
        throw std::invalid_argument("a tape's choices do not fit the policy");
      const Array raw(dtype, {static_cast<std::int64_t>(count * elements)},
                      std::as_bytes(std::span(bytes)).first(size));
      Choice& choice = choices[step];
      for (std::size_t at = 0; at < raw.size(); ++at)
        choice.actions.push_back(static_cast<float>(raw.at(at)));
      const std::string_view masks = std::string_view(bytes).substr(size);
      choice.masks.insert(choice.masks.end(), masks.begin(), masks.end());
    }
  }
  return choices;
}

}  // namespace agentclient

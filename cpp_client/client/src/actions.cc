#include "actions.h"

#include <algorithm>
#include <numeric>

#include "values.h"

namespace agentclient {

std::vector<std::uint32_t> Share::rows() const {
  std::vector<std::uint32_t> rows;
  if (std::ssize(envs) == worker->num_envs) return rows;
  for (const int env : envs) rows.push_back(env - worker->first_env);
  return rows;
}

std::vector<Share> divide(std::span<Worker> workers, const std::vector<int>& envs) {
  std::vector<std::size_t> positions(envs.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (!std::ranges::is_sorted(envs))
    std::ranges::sort(positions, {}, [&](std::size_t at) { return envs[at]; });
  std::vector<Share> shares;
  auto begin = positions.begin();
  for (Worker& worker : workers) {
    const auto end = std::find_if(begin, positions.end(), [&](std::size_t at) {
      return envs[at] >= worker.first_env + worker.num_envs;
    });
    if (begin == end) continue;
    Share& share = shares.emplace_back(Share{&worker, std::vector<int>(end - begin), {begin, end}});
    std::transform(begin, end, share.envs.begin(), [&](std::size_t at) { return envs[at]; });
    begin = end;
  }
  return shares;
}

void check_actions(const std::vector<Leaf>& leaves, const Columns& actions, std::size_t count) {
  const auto has_all_rows = [count](const Value& column) {
    if (const auto* list = std::get_if<Value::List>(&column.variant()))
      return list->size() == count;
    const auto* array = std::get_if<Array>(&column.variant());
    return array && !array->shape().empty() && static_cast<std::size_t>(array->shape()[0]) == count;
  };
  if (actions.size() != leaves.size() || !std::ranges::all_of(actions, has_all_rows)) {
    throw RefusedError("expected " + std::to_string(leaves.size()) +
                       " column(s) of actions, each with a row for " + std::to_string(count) +
                       " environment(s)");
  }
}

std::string put_actions(const Share& share, const std::vector<Leaf>& leaves,
                        const Columns& actions) {
  const Session& session = *share.worker->session;
  Value::Map side, without_place;
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const Space& space = leaves[leaf].space;
    const auto& slot = session.layout().actions[leaf];
    const auto* array = std::get_if<Array>(&actions[leaf].variant());
    if (slot && array && array->dtype() == space.dtype &&
        std::ranges::equal(std::span(array->shape()).subspan(1), space.shape)) {
      for (std::size_t i = 0; i < share.envs.size(); ++i) {
        const auto row =
            slot->rows(session.link().frames.actions, share.envs[i] - session.first_env);
        std::ranges::copy(array->row_bytes(share.positions[i]), row.begin());
      }
      continue;
    }
    Value::List column;
    for (const std::size_t at : share.positions)
      column.push_back(array ? Value(array->row(at)) : actions[leaf].list()[at]);
    without_place.emplace_back(leaf, std::move(column));
  }
  if (const auto rows = share.rows(); !rows.empty())
    side.emplace_back("rows", Value::List(rows.begin(), rows.end()));
  if (!without_place.empty()) side.emplace_back("leaves", std::move(without_place));
  return side.empty() ? "" : pack(side);
}

}  // namespace agentclient

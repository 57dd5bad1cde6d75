#include "batch.h"

#include <algorithm>

#include "packing.h"

namespace agentclient {
namespace {

Shape with_rows(std::size_t rows, Shape shape) {
  shape.insert(shape.begin(), static_cast<std::int64_t>(rows));
  return shape;
}

}  // namespace

Batch::Batch(const Space& observation_space, int num_envs)
    : space_(observation_space), rows_(num_envs) {
  for (const auto& [path, leaf] : space_.leaves()) {
    auto& column = columns_.emplace_back();
    if (leaf.has_fixed_size()) column.emplace(leaf.dtype, with_rows(num_envs, leaf.shape));
  }
  for (Row& row : rows_) row.variable.resize(columns_.size());
}

void Batch::gather(const Worker& worker, std::span<const int> envs, const pb::Result& result) {
  if (!result.has_frame()) throw std::invalid_argument("a result has no frame");
  const Layout& layout = *worker.layout;
  const std::span<std::byte> frame = worker.link->results;
  const Value side = result.frame().side().empty() ? Value() : unpack(result.frame().side());
  const Value *leaves = side.find("leaves"), *finals = side.find("finals");
  std::vector<Value> infos = read_infos(side, envs.size());
  for (std::size_t at = 0; at < envs.size(); ++at) {
    Row& row = rows_[envs[at]];
    for (std::size_t leaf = 0; leaf < columns_.size(); ++leaf) {
      if (const auto& slot = layout.observations[leaf]) {
        std::ranges::copy(slot->row(frame, at),
                          columns_[leaf]->bytes().subspan(envs[at] * slot->row_size).begin());
      } else if (const Value* column = leaves ? leaves->find(leaf) : nullptr;
                 column && at < column->list().size()) {
        row.variable[leaf] = column->list()[at];
      } else {
        throw std::invalid_argument("a value of variable size is missing from the side message");
      }
    }
    std::memcpy(&row.reward, layout.rewards.row(frame, at).data(), sizeof row.reward);
    row.terminated = layout.terminated.row(frame, at)[0] != std::byte{0};
    row.truncated = layout.truncated.row(frame, at)[0] != std::byte{0};
    row.info = std::move(infos[at]);
    row.final.reset();
    if (const Value* final = finals ? finals->find(at) : nullptr) {
      if (final->list().size() != 2)
        throw std::invalid_argument("a final observation is malformed");
      row.final = {final->list()[0], final->list()[1]};
    }
  }
}

Step Batch::take(std::vector<int> envs) {
  Step step;
  for (std::size_t leaf = 0; leaf < columns_.size(); ++leaf) {
    if (const auto& column = columns_[leaf]) {
      Shape shape = column->shape();
      shape[0] = std::ssize(envs);
      Array rows(column->dtype(), std::move(shape));
      auto out = rows.bytes().begin();
      for (const int env : envs) out = std::ranges::copy(column->row_bytes(env), out).out;
      step.observations.emplace_back(std::move(rows));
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

Value Batch::observation_of(int env) const {
  std::size_t leaf = 0;
  return join(space_, env, leaf);
}

Value Batch::join(const Space& space, int env, std::size_t& leaf) const {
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
  return columns_[index] ? Value(columns_[index]->row(env)) : rows_[env].variable[index];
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

Order make_order(const Worker& worker, const std::vector<Leaf>& leaves, const Columns& actions,
                 const std::vector<int>& envs, const std::vector<std::size_t>& positions) {
  Order order;
  order.slots.resize(leaves.size());
  Value::Map side, odd_leaves;
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const Space& space = leaves[leaf].space;
    const auto* array = std::get_if<Array>(&actions[leaf].variant());
    const bool fits = array && space.has_fixed_size() && array->dtype() == space.dtype &&
                      std::ranges::equal(std::span(array->shape()).subspan(1), space.shape);
    Value::List odd;
    for (const std::size_t at : positions) {
      if (fits) {
        const auto row = array->row_bytes(at);
        order.slots[leaf].insert(order.slots[leaf].end(), row.begin(), row.end());
      } else {
        odd.push_back(array ? Value(array->row(at)) : actions[leaf].list()[at]);
      }
    }
    if (!fits) odd_leaves.emplace_back(leaf, std::move(odd));
  }
  for (const std::size_t at : positions) order.envs.push_back(envs[at]);
  if (std::ssize(positions) != worker.num_envs) {
    Value::List rows;
    for (const int env : order.envs) rows.emplace_back(env - worker.first_env);
    side.emplace_back("rows", std::move(rows));
  }
  if (!odd_leaves.empty()) side.emplace_back("leaves", std::move(odd_leaves));
  order.command.mutable_step()->set_side(side.empty() ? "" : pack(side));
  return order;
}

void Order::write_frame(const Worker& worker) const {
  for (std::size_t leaf = 0; leaf < slots.size(); ++leaf) {
    if (const auto& slot = worker.layout->actions[leaf]) {
      std::ranges::copy(slots[leaf], worker.link->actions.subspan(slot->offset).begin());
    }
  }
}

}  // namespace agentclient

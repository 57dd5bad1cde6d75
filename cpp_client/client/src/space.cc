#include "agentclient/space.h"

#include <stdexcept>

namespace agentclient {

std::vector<Leaf> Space::leaves() const {
  if (kind != Kind::kDict && kind != Kind::kTuple) return {{{}, *this}};
  std::vector<Leaf> all;
  for (std::size_t i = 0; i < children.size(); ++i) {
    for (Leaf& leaf : children[i].leaves()) {
      leaf.path.insert(leaf.path.begin(), keys.at(i));
      all.push_back(std::move(leaf));
    }
  }
  return all;
}

const Value& Leaf::pick(const Value& whole) const {
  const Value* part = &whole;
  for (const Value& key : path) {
    const auto* items = std::get_if<Value::List>(&part->variant());
    const auto* index = std::get_if<std::int64_t>(&key.variant());
    if (items && index && static_cast<std::size_t>(*index) < items->size()) {
      part = &(*items)[*index];
    } else if ((part = part->find(key)) == nullptr) {
      throw std::invalid_argument("an observation lacks a part of its space");
    }
  }
  return *part;
}

}  // namespace agentclient

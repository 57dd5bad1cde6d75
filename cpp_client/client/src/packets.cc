#include "packets.h"

#include <algorithm>
#include <msgpack.hpp>
#include <stdexcept>

#include "values.h"

namespace agentclient {
namespace {

constexpr std::size_t kHeadBytesPerWorker = 64;  // Beside its message.

std::vector<Slot> fixed_slots(const std::vector<std::optional<Slot>>& slots) {
  std::vector<Slot> fixed;
  for (const auto& slot : slots) {
    if (slot) fixed.push_back(*slot);
  }
  return fixed;
}

}  // namespace

Packets::Packets(const Layout& layout, Frames frames, const std::vector<int>& worker_sizes,
                 std::size_t max_message)
    : awaited(worker_sizes.size()),
      answers(worker_sizes.size()),
      frames_(frames),
      action_slots_(fixed_slots(layout.actions)),
      result_slots_(fixed_slots(layout.observations)),
      limit_(worker_sizes.size() * (max_message + kHeadBytesPerWorker)) {
  result_slots_.insert(result_slots_.end(), {layout.rewards, layout.terminated, layout.truncated});
  for (const int size : worker_sizes) starts_.push_back(starts_.back() + size);
  start_afresh();
}

Packet Packets::write(core::Turn turn, bool first_ready,
                      const std::vector<std::optional<std::string>>& messages) {
  std::vector<std::size_t> with_rows;
  for (std::size_t worker = 0; worker < messages.size(); ++worker) {
    if (!messages[worker]) continue;
    awaited[worker] = true;
    if (turn == core::kStep) with_rows.push_back(worker);
  }
  msgpack::sbuffer head(256);
  msgpack::packer packer(head);
  packer.pack_array(2).pack(with_rows);
  packer.pack_array(3).pack(int{turn}).pack(first_ready).pack_array(messages.size());
  for (const auto& each : messages)
    each ? packer.pack(std::as_bytes(std::span(*each))) : packer.pack_nil();
  const std::uint64_t size = head.size();
  return {std::string(reinterpret_cast<const char*>(&size), sizeof size).append(head.data(), size),
          rows_of(with_rows, frames_.actions, action_slots_)};
}

Spans Packets::rows_of(const std::vector<std::size_t>& workers, std::span<std::byte> frame,
                       const std::vector<Slot>& slots) const {
  if (workers.size() == answers.size()) return {frame};
  Spans spans;
  for (const std::size_t worker : workers) {
    const std::size_t first = starts_[worker], size = starts_[worker + 1] - first;
    for (const Slot& slot : slots) spans.push_back(frame.subspan(slot.tag_offset + first, size));
    for (const Slot& slot : slots) spans.push_back(slot.rows(frame, first, size));
  }
  return spans;
}

void Packets::start_afresh() {
  part_ = Part::kSize, next_ = 0;
  spaces_ = {std::as_writable_bytes(std::span(&head_size_, 1))};
}

void Packets::feed(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), space().size());
    std::ranges::copy(bytes.first(size), space().begin());
    bytes = bytes.subspan(size);
    advance(size);
  }
}

void Packets::advance(std::size_t size) {
  spaces_[next_] = space().subspan(size);
  while (next_ == spaces_.size() || space().empty()) {
    if (next_ == spaces_.size() || ++next_ == spaces_.size()) begin_next_part();
  }
}

void Packets::begin_next_part() {
  next_ = 0;
  if (part_ == Part::kSize) {
    if (head_size_ > limit_) {
      throw std::invalid_argument("a packet of " + std::to_string(head_size_) +
                                  " bytes is past the limit of " + std::to_string(limit_));
    }
    head_.resize(head_size_);
    part_ = Part::kHead, spaces_ = {std::as_writable_bytes(std::span(head_))};
  } else if (part_ == Part::kHead) {
    const Value head = unpack(head_);
    if (head.list().size() != 2) throw std::invalid_argument("a packet is malformed");
    std::vector<std::size_t> workers;
    for (const Value& named : head.list()[0].list()) {
      const auto* worker = std::get_if<std::int64_t>(&named.variant());
      if (!worker || *worker < 0 || *worker >= std::ssize(answers) || !awaited[*worker])
        throw std::invalid_argument("a packet has rows that were not asked for");
      workers.push_back(*worker);
    }
    body_ = head.list()[1];
    part_ = Part::kRows, spaces_ = rows_of(workers, frames_.results, result_slots_);
  } else {
    start_afresh();
    take_in(body_.list());
    ++count;
  }
}

void Packets::take_in(const Value::List& arrived) {
  for (std::size_t worker = 0; worker < arrived.size(); ++worker) {
    if (arrived[worker].is_null()) continue;
    const auto* result = std::get_if<Value::List>(&arrived[worker].variant());
    if (worker >= awaited.size() || !awaited[worker] || (result && result->size() != 1))
      throw std::invalid_argument("an answer is malformed, or was not asked for");
    awaited[worker] = false;
    answers[worker] = result ? core::Answer{core::Answer::kResult, result->front().text()}
                             : core::Answer{core::Answer::kMessage, arrived[worker].text()};
  }
}

}  // namespace agentclient

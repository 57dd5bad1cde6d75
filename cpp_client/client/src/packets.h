// A link's turns as bytes. It mirrors envserver/wire/sockets/packets.py, which has the format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "link.h"

namespace agentclient {

using Spans = std::vector<std::span<std::byte>>;

struct Packet {
  std::string head;  // With its size in front.
  Spans rows;        // Of the action frame.
};

// It says where the next bytes are to go, so that rows are received in their place.
class Packets {
 public:
  Packets(const Layout& layout, Frames frames, const std::vector<int>& worker_sizes,
          std::size_t max_message);
  Packets(const Packets&) = delete;

  Packet write(core::Turn turn, bool first_ready,
               const std::vector<std::optional<std::string>>& messages);

  std::span<std::byte> space() const { return spaces_[next_]; }  // Never empty.
  // So many bytes have been written to the start of `space`. Throws std::invalid_argument.
  void advance(std::size_t size);
  void feed(std::span<const std::byte> bytes);
  // Forgets a packet that has arrived in part.
  void start_afresh();
  bool is_within_packet() const { return part_ != Part::kSize; }

  std::vector<bool> awaited;                         // By worker, from `write` on.
  std::vector<std::optional<core::Answer>> answers;  // By worker, until they are taken.
  std::uint64_t count = 0;                           // Of the packets that have arrived whole.

 private:
  enum class Part { kSize, kHead, kRows };

  Spans rows_of(const std::vector<std::size_t>& workers, std::span<std::byte> frame,
                const std::vector<Slot>& slots) const;
  void begin_next_part();
  void take_in(const Value::List& arrived);

  Frames frames_;
  std::vector<Slot> action_slots_, result_slots_;
  std::vector<std::size_t> starts_{0};  // Of each worker's rows, and their end.
  std::size_t limit_;
  Part part_ = Part::kSize;
  std::uint64_t head_size_ = 0;
  std::string head_;
  Value body_;
  Spans spaces_;  // Of the present part.
  std::size_t next_ = 0;
};

}  // namespace agentclient

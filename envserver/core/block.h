// Where things lie in a session's shared block. envserver/link/block.py describes them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace envserver::link {

inline constexpr std::uint32_t kPrivateVersion = 5;
inline constexpr std::size_t kLine = 128, kMailboxBytes = 32768;
inline constexpr std::size_t kWakeCount = 0, kDriverAsleep = 64, kTurns = kLine;
// Among a worker's words:
inline constexpr std::size_t kViewAsked = 8, kClosed = 9, kExtraNanoseconds = 13;
inline constexpr std::uint64_t kSpillBytes = std::uint64_t{1} << 31;

// These two are for spinning, and so the core's alone. Each holds one more than a core, or 0.
inline constexpr std::size_t kDriverCpu = 72;  // Where it last posted, if it spins.
inline constexpr std::size_t kCpu = 6;         // A worker's word: where it began its last turn.

constexpr std::size_t aligned(std::size_t size) { return (size + kLine - 1) / kLine * kLine; }

struct Header {
  explicit constexpr Header(std::size_t workers)
      : asleep(kTurns + aligned(workers)),
        gone(asleep + aligned(workers)),
        words(gone + aligned(workers)),
        mailboxes(words + workers * kLine),
        size(mailboxes + workers * 2 * kMailboxBytes) {}

  std::size_t asleep, gone, words, mailboxes, size;
};

}  // namespace envserver::link

// Where things lie in a session's shared block. envserver/link/block.py describes them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace envserver::link {

inline constexpr std::uint32_t kVersion = 3;
inline constexpr std::size_t kLine = 128, kMailboxBytes = 32768;
inline constexpr std::size_t kWakeCount = 0, kAnswerCount = 68;  // The two futexes.
inline constexpr std::size_t kDriverAsleep = 64, kDriverCpu = 72, kTurns = kLine;
// Among a worker's words:
inline constexpr std::size_t kCpu = 6, kViewAsked = 8, kClosed = 9, kWatched = 10;
inline constexpr std::uint64_t kSpillBytes = std::uint64_t{1} << 31;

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

struct FrameSizes {
  std::size_t actions, results;

  constexpr std::size_t results_offset() const { return aligned(actions); }
  constexpr std::size_t room() const { return aligned(actions) + aligned(results); }
};

// Of a vector's worker. The session's own frames lie at the end of the header.
constexpr std::size_t worker_frames_offset(const Header& header, FrameSizes session,
                                           std::size_t largest_room, std::size_t worker) {
  return header.size + session.room() + worker * largest_room;
}

}  // namespace envserver::link

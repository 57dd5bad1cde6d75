// How a session's driver and its workers take turns: the twin of envserver/link/turns.py, which
// describes the rules. The Python extension and the C++ client both compile it.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cmath>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>

#include "block.h"
#include "spinner.h"

namespace envserver::link {

// Odd turns are the worker's, and even ones the driver's.
enum Turn : std::uint8_t {
  kDone = 0,
  kLockStep = 1,
  kSide = 2,
  kLockReset = 3,
  kResult = 4,
  kStep = 5,
  kCommand = 7,
};
enum Sleep : std::uint8_t { kAwake = 0, kUntilAll = 1, kUntilAny = 2, kUntilAllOnFutex = 3 };

class Turns {
 public:
  static constexpr std::size_t kAll = SIZE_MAX;  // In place of one worker.
  static constexpr std::size_t kInline = kMailboxBytes - sizeof(std::uint64_t);

  // It owns neither the memory, which holds a Header, nor the descriptors.
  Turns(void* memory, std::size_t workers, std::size_t cores, int spill, int pipe,
        std::size_t max_message)
      : memory_(static_cast<std::uint8_t*>(memory)),
        header_(workers),
        workers_(workers),
        cores_(cores),
        spill_(spill),
        pipe_(pipe),
        max_message_(max_message) {}

  std::size_t workers() const { return workers_; }
  bool gave_way() const { return gave_way_; }
  bool spins() const { return workers_ <= cores_ && spinner_.would_spin(driver_cpu() != 0); }
  std::uint32_t driver_cpu() const { return __atomic_load_n(word32(kDriverCpu), __ATOMIC_RELAXED); }
  void close() { spill_ = pipe_ = -1, ended_ = true; }

  // ---- The driver's end
  // --------------------------------------------------------------------------

  void post(std::size_t worker, Turn turn, std::string_view message) {
    write_message(worker, message);
    store(kTurns + worker, turn);
    call(worker);
  }

  void post_all(Turn turn) {
    const std::uint32_t cpu =
        workers_ < cores_ && spinner_.would_spin(true) ? sched_getcpu() + 1 : 0;
    if (cpu != driver_cpu()) __atomic_store_n(word32(kDriverCpu), cpu, __ATOMIC_RELAXED);
    gave_way_ = workers_ == cores_;
    for (std::size_t worker = 0; worker < workers_; ++worker) store(kTurns + worker, turn);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (any(header_.asleep, 1)) wake(kWakeCount, kEveryone);
  }

  // Wakes a worker to look at its turn and its words.
  void call(std::size_t worker) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (load(header_.asleep + worker)) wake(kWakeCount, bit_of(worker));
  }

  Turn turn(std::size_t worker) const { return static_cast<Turn>(load(kTurns + worker)); }
  bool gone(std::size_t worker) const { return ended_ || load(header_.gone + worker); }

  // Whether there is an answer from `worker`, or from kAll, or else a death.
  bool ready(std::size_t worker) const {
    if (worker != kAll) return !(turn(worker) & 1) || gone(worker);
    return !any(kTurns, 1) || any(header_.gone, 1) || ended_;
  }

  bool spin(std::size_t worker) {
    const auto is_ready = [&] { return ready(worker); };
    if (workers_ < cores_) return spinner_.spin(is_ready, true);
    if (workers_ > cores_) return is_ready();
    return spinner_.give_way(
        is_ready, [&] { return is_in_the_way(); }, [&] { return are_all_asleep(); });
  }

  // It may return early, as when a signal comes.
  bool sleep(std::size_t worker, double deadline) {
    gave_way_ = false;
    worker == kAll ? sleep_until_all(deadline) : sleep_until_any(worker, deadline);
    store(kDriverAsleep, kAwake);
    return ready(worker);
  }

  void set_asleep(Sleep sleep) {
    store(kDriverAsleep, sleep);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
  }

  // Swallows wake-up bytes, and notices if everybody at the other end has gone.
  void drain() {
    char bytes[1024];
    if (read(pipe_, bytes, sizeof bytes) == 0) ended_ = true;
  }

  // Whether every worker has answered with nothing but its frame.
  bool all_done() const { return !any(kTurns, 0xFF); }

  // The side message that `worker` has answered with, if it has and that fits its mailbox.
  std::optional<std::string_view> side(std::size_t worker) const {
    const Turn answered = turn(worker);
    if (answered == kDone) return std::string_view();
    if (answered != kSide) return {};
    const std::uint64_t size = message_size(worker);
    return size <= kInline ? std::optional(inline_message(worker, size)) : std::nullopt;
  }

  // An answer's message. It can be taken once.
  std::string take(std::size_t worker) {
    if (turn(worker) == kDone) return {};
    std::string taken = message(worker);
    if (taken.size() > kInline) release_spill(worker);
    return taken;
  }

  // ---- A worker's end
  // ----------------------------------------------------------------------------

  // Whether it is this worker's turn, or the server wants something of it.
  bool wanted(std::size_t worker) const {
    return turn(worker) & 1 || word(worker, kViewAsked) || word(worker, kClosed);
  }

  bool watched(std::size_t worker) const { return word(worker, kWatched); }

  // It may return early, as when a signal comes.
  void await_turn(std::size_t worker, double seconds) {
    const auto is_wanted = [&] { return wanted(worker); };
    const bool may_spin = std::exchange(just_answered_, false) && is_a_core_free();
    if (may_spin && spinner_.spin(is_wanted, driver_cpu() != 0)) return;
    const std::uint32_t count = count_of(kWakeCount);
    store(header_.asleep + worker, 1);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!wanted(worker)) wait(kWakeCount, count, bit_of(worker), now() + seconds);
    store(header_.asleep + worker, 0);
  }

  std::string message(std::size_t worker) const {
    const std::uint64_t size = message_size(worker);
    if (size <= kInline) return std::string(inline_message(worker, size));
    std::string text;
    if (size <= max_message_) {
      text.resize(size);
      if (pread(spill_, text.data(), size, spill_offset(worker)) == static_cast<ssize_t>(size))
        return text;
    }
    throw std::invalid_argument("a message claims " + std::to_string(size) +
                                " bytes that it may not or does not have");
  }

  void answer(std::size_t worker, Turn answered, std::string_view message) {
    if (turn(worker) >= kStep && message_size(worker) > kInline) release_spill(worker);
    if (answered == kSide && message.empty()) {
      answered = kDone;
    } else {
      write_message(worker, message);
    }
    just_answered_ = true;
    store(kTurns + worker, answered);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    const std::uint8_t driver = load(kDriverAsleep);
    if (driver == kAwake || (driver != kUntilAny && any(kTurns, 1))) return;
    if (driver == kUntilAllOnFutex) return wake(kAnswerCount, kEveryone);
    std::ignore = write(pipe_, "!", 1);  // If it is full, the driver is about to wake anyway.
  }

 private:
  static constexpr double kPipeSeconds = 0.1;
  static constexpr std::uint32_t kEveryone = FUTEX_BITSET_MATCH_ANY;

  std::uint8_t load(std::size_t at) const {
    return __atomic_load_n(memory_ + at, __ATOMIC_ACQUIRE);
  }
  void store(std::size_t at, std::uint8_t value) {
    __atomic_store_n(memory_ + at, value, __ATOMIC_RELEASE);
  }
  std::uint32_t* word32(std::size_t at) const {
    return reinterpret_cast<std::uint32_t*>(memory_ + at);
  }
  std::uint64_t load_word(std::size_t at) const {
    return __atomic_load_n(reinterpret_cast<std::uint64_t*>(memory_ + at), __ATOMIC_ACQUIRE);
  }
  std::uint64_t word(std::size_t worker, std::size_t index) const {
    return load_word(header_.words + worker * kLine + 8 * index);
  }

  // Whether any worker's byte has one of these bits. The padding after the last is zero.
  bool any(std::size_t start, std::uint8_t bits) const {
    for (std::size_t at = 0; at < workers_; at += 8) {
      if (load_word(start + at) & bits * 0x0101010101010101U) return true;
    }
    return false;
  }

  bool is_a_core_free() const {
    if (workers_ <= cores_) return true;
    std::size_t busy = 0;
    for (std::size_t worker = 0; worker < workers_; ++worker) busy += turn(worker) & 1;
    return busy < cores_;
  }

  bool are_all_asleep() const {
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (!load(header_.asleep + worker)) return false;
    }
    return true;
  }

  // Whether a worker that has yet to answer may be waiting for the driver's core.
  bool is_in_the_way() const {
    const std::uint64_t ours = sched_getcpu() + 1;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (!(turn(worker) & 1)) continue;
      if (const std::uint64_t cpu = word(worker, kCpu); cpu == ours || !cpu) return true;
    }
    return false;
  }

  void sleep_until_all(double deadline) {
    const std::uint32_t count = count_of(kAnswerCount);
    set_asleep(kUntilAllOnFutex);
    if (!ready(kAll))
      wait(kAnswerCount, count, kEveryone, std::min(deadline, now() + kPipeSeconds));
    if (!ready(kAll)) drain();
  }

  void sleep_until_any(std::size_t worker, double deadline) {
    set_asleep(kUntilAny);
    if (ready(worker)) return;
    pollfd polled{pipe_, POLLIN, 0};
    const double milliseconds = std::clamp(1e3 * (deadline - now()), 0.0, 6e4);
    if (poll(&polled, 1, static_cast<int>(std::ceil(milliseconds))) > 0) drain();
  }

  // The twins of envserver/link/futex.py, for the futex that lies `at`.
  static std::uint32_t bit_of(std::size_t worker) { return 1U << worker % 32; }
  std::uint32_t count_of(std::size_t at) const {
    return __atomic_load_n(word32(at), __ATOMIC_SEQ_CST);
  }

  void wait(std::size_t at, std::uint32_t count, std::uint32_t bit, double deadline) const {
    double whole = 0;
    const double part = std::modf(deadline, &whole);
    const timespec until{static_cast<time_t>(whole), static_cast<long>(1e9 * part)};
    syscall(SYS_futex, word32(at), FUTEX_WAIT_BITSET, count, &until, nullptr, bit);
  }

  void wake(std::size_t at, std::uint32_t bits) {
    __atomic_fetch_add(word32(at), 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, word32(at), FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
  }

  std::size_t mailbox(std::size_t worker) const {
    return header_.mailboxes + 2 * worker * kMailboxBytes;
  }
  static off_t spill_offset(std::size_t worker) {
    return static_cast<off_t>(2 * worker * kSpillBytes);
  }
  std::uint64_t message_size(std::size_t worker) const { return load_word(mailbox(worker)); }
  std::string_view inline_message(std::size_t worker, std::size_t size) const {
    return {reinterpret_cast<const char*>(memory_ + mailbox(worker) + 8), size};
  }

  void write_message(std::size_t worker, std::string_view message) {
    const std::uint64_t size = message.size();
    if (size <= kInline) {
      std::copy(message.begin(), message.end(), memory_ + mailbox(worker) + 8);
    } else {
      for (off_t at = spill_offset(worker); !message.empty();) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(spill_, message.data(), message.size(), at));
        if (count < 0) throw std::system_error(errno, std::generic_category(), "pwrite");
        message.remove_prefix(count);
        at += count;
      }
    }
    std::memcpy(memory_ + mailbox(worker), &size, sizeof size);
  }

  void release_spill(std::size_t worker) const {
    fallocate(spill_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, spill_offset(worker),
              kSpillBytes);
  }

  std::uint8_t* memory_;
  Header header_;
  std::size_t workers_, cores_;
  int spill_, pipe_;
  std::size_t max_message_;
  bool ended_ = false, gave_way_ = false, just_answered_ = false;
  Spinner spinner_;
};

}  // namespace envserver::link

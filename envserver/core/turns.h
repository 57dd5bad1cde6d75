// How a session's driver and its workers take turns: the twin of envserver/link/turns.py, which
// describes the rules. The Python extension and the C++ client both compile it.
//
// The number of cores decides who spins. A driver spins if the workers leave it one, yields to
// them if they just fill the cores, and otherwise sleeps. A worker spins after its answer if the
// busy ones leave it a core. So among many, the last to answer keep the cores awake.
#pragma once

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "mailboxes.h"
#include "spinner.h"

namespace envserver::link {

// Odd turns are the worker's, and even ones the driver's.
enum Turn : std::uint8_t {
  kDone = 0,
  kStep = 1,
  kResult = 2,
  kReset = 3,
  kCommand = 5,
  kSequence = 17,
  kReplay = 19
};

// What to wait for, in place of one worker.
inline constexpr std::ptrdiff_t kAll = -1, kAny = -2;

struct Answer {
  enum Kind { kMessage, kResult, kMissing } kind;  // The last, of a worker that is dead or late.
  std::string message;
};

class Turns {
 public:
  // It owns neither the memory, which holds a Header, nor the descriptors.
  Turns(void* memory, std::size_t workers, std::size_t cores, int spill, int pipe,
        std::size_t max_message)
      : memory_(static_cast<std::uint8_t*>(memory)),
        header_(workers),
        workers_(workers),
        cores_(cores),
        pipe_(pipe),
        mailboxes_(static_cast<char*>(memory) + header_.mailboxes, spill, max_message),
        deadlines_(workers) {}

  std::size_t workers() const { return workers_; }
  void close() { mailboxes_.close(), pipe_ = -1, ended_ = true; }
  bool has_turn(std::size_t worker) const { return load(kTurns + worker) & 1; }
  bool gone(std::size_t worker) const { return ended_ || load(header_.gone + worker); }

  std::optional<std::string> message(std::size_t worker) const {
    return load(kTurns + worker) & kWithMessage ? mailboxes_.read(worker) : std::string();
  }

  // The driver's end.

  // Call `wake_posted` after the last of these.
  void post(std::size_t worker, Turn turn, std::string_view message, double deadline) {
    pass_turn(worker, turn, message);
    deadlines_[worker] = deadline;
  }

  void wake_posted() {
    const std::uint32_t cpu = workers_ < cores_ && !spinner_.is_resting() ? sched_getcpu() + 1 : 0;
    if (cpu != driver_cpu()) __atomic_store_n(word32(kDriverCpu), cpu, __ATOMIC_RELAXED);
    wake_each([&](std::size_t worker) { return deadlines_[worker] && has_turn(worker); });
  }

  // Has it look at its words.
  void wake(std::size_t one) {
    wake_each([one](std::size_t worker) { return worker == one; });
  }

  // Whether `which` have answered, died or passed their deadlines.
  bool are_due(std::ptrdiff_t which) const { return are_due(which, now()); }

  bool spin(std::ptrdiff_t which) {
    const auto have_answered = [&] { return are_due(which, 0); };
    if (workers_ < cores_) return spinner_.spin(have_answered, true);
    if (workers_ > cores_) return have_answered();
    return spinner_.yield_to_peers(
        have_answered, [&] { return may_hold_up_a_worker(); }, [&] { return are_all_asleep(); });
  }

  // It may return early, as when a signal comes.
  void sleep(std::ptrdiff_t which, double until) {
    // A worker that has gone never gives its turn back, so nobody is the last to answer.
    say_asleep(which != kAll || any(header_.gone) ? kUntilAny : kUntilAll);
    const double time = now();
    if (are_due(which, time)) return;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (deadlines_[worker] && deadline(worker) > time) until = std::min(until, deadline(worker));
    }
    pollfd polled{pipe_, POLLIN, 0};
    if (poll(&polled, 1, int(std::ceil(std::clamp(1e3 * (until - time), 0.0, 6e4)))) > 0) drain();
  }

  // Calls `use(worker, answer)` for each of `which` that is due.
  template <class Use>
  void take(std::ptrdiff_t which, Use use) {
    if (load(kDriverAsleep) != kAwake) store(kDriverAsleep, kAwake);
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (!is_among(which, worker) || !(is_due(worker, 0) || is_due(worker, now()))) continue;
      deadlines_[worker] = 0;
      const std::uint8_t turn = load(kTurns + worker);
      std::optional<std::string> taken = turn & 1 ? std::nullopt : message(worker);
      if (taken && turn & kWithMessage) mailboxes_.discard(worker);
      const auto kind = turn & kResult ? Answer::kResult : Answer::kMessage;
      use(worker, taken ? Answer{kind, std::move(*taken)} : Answer{Answer::kMissing, {}});
    }
  }

  // Whether there is an answer to take. If not, the next one makes the pipe readable.
  bool ready() {
    say_asleep(kUntilAny);
    return std::any_of(deadlines_.begin(), deadlines_.end(), [](double each) { return each; }) &&
           are_due(kAny);
  }

  int pipe() const { return pipe_; }

  // Swallows wake-up bytes, and notices if everybody at the other end has gone.
  void drain() {
    char bytes[1024];
    if (read(pipe_, bytes, sizeof bytes) == 0) ended_ = true;
  }

  // A worker's end.

  // Its turn, or kDone: the host wants something, or a signal or the time has come.
  Turn await_turn(std::size_t worker, double seconds) {
    const auto is_wanted = [&] {
      return has_turn(worker) || word(worker, kViewAsked) || word(worker, kClosed);
    };
    const bool may_spin = std::exchange(just_answered_, false) && is_a_core_free();
    if (!(may_spin && spinner_.spin(is_wanted, driver_cpu() != 0))) {
      const std::uint32_t count = __atomic_load_n(word32(kWakeCount), __ATOMIC_SEQ_CST);
      store(header_.asleep + worker, 1);
      __atomic_thread_fence(__ATOMIC_SEQ_CST);
      if (!is_wanted()) sleep_on_wake_count(count, bit_of(worker), now() + seconds);
      store(header_.asleep + worker, 0);
    }
    const std::uint8_t turn = load(kTurns + worker);
    if (!(turn & 1)) return kDone;
    if (workers_ <= cores_) keep_apart(worker);
    return static_cast<Turn>(turn & ~kWithMessage);
  }

  void answer(std::size_t worker, Turn turn, std::string_view message) {
    if (load(kTurns + worker) & kWithMessage) mailboxes_.discard(worker);
    pass_turn(worker, turn, message);
    just_answered_ = true;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    const std::uint8_t driver = load(kDriverAsleep);
    if (driver == kUntilAny || (driver == kUntilAll && !any(kTurns)))
      std::ignore = write(pipe_, "!", 1);  // If it is full, the driver is about to wake anyway.
  }

 private:
  enum Sleep : std::uint8_t { kAwake, kUntilAll, kUntilAny };
  static constexpr std::uint8_t kWithMessage = 8;

  std::uint8_t load(std::size_t at) const {
    return __atomic_load_n(memory_ + at, __ATOMIC_ACQUIRE);
  }
  void store(std::size_t at, std::uint8_t value) {
    __atomic_store_n(memory_ + at, value, __ATOMIC_RELEASE);
  }
  std::uint32_t* word32(std::size_t at) const {
    return reinterpret_cast<std::uint32_t*>(memory_ + at);
  }
  volatile std::uint64_t& word(std::size_t worker, std::size_t index) const {
    return reinterpret_cast<std::uint64_t*>(memory_ + header_.words + worker * kLine)[index];
  }
  std::uint32_t driver_cpu() const { return __atomic_load_n(word32(kDriverCpu), __ATOMIC_RELAXED); }

  // For how many workers the byte is odd.
  std::size_t count_odd(std::size_t start) const {
    std::size_t count = 0;
    for (std::size_t worker = 0; worker < workers_; ++worker) count += load(start + worker) & 1;
    return count;
  }
  bool any(std::size_t start) const { return count_odd(start) > 0; }
  bool is_a_core_free() const { return workers_ <= cores_ || count_odd(kTurns) < cores_; }
  bool are_all_asleep() const { return count_odd(header_.asleep) == workers_; }

  void pass_turn(std::size_t worker, Turn turn, std::string_view message) {
    if (!message.empty()) mailboxes_.write(worker, message);
    store(kTurns + worker, message.empty() ? turn : turn | kWithMessage);
  }

  void say_asleep(Sleep until) {
    store(kDriverAsleep, until);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
  }

  bool is_among(std::ptrdiff_t which, std::size_t worker) const {
    return deadlines_[worker] && (which < 0 || worker == std::size_t(which));
  }
  double deadline(std::size_t worker) const {
    return deadlines_[worker] + 1e-9 * double(word(worker, kExtraNanoseconds));
  }
  bool is_due(std::size_t worker, double time) const {
    return !has_turn(worker) || gone(worker) ||
           (deadlines_[worker] <= time && deadline(worker) <= time);
  }
  bool are_due(std::ptrdiff_t which, double time) const {
    bool is_any_awaited = false;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (!is_among(which, worker)) continue;
      if (is_due(worker, time) == (which == kAny)) return which == kAny;
      is_any_awaited = true;
    }
    return which != kAny || !is_any_awaited;
  }

  // Whether one that has yet to answer may be waiting for the driver's core.
  bool may_hold_up_a_worker() const {
    const std::uint64_t ours = sched_getcpu() + 1;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      const std::uint64_t cpu = word(worker, kCpu);
      if (has_turn(worker) && (cpu == ours || !cpu)) return true;
    }
    return false;
  }

  // Linux often wakes two workers on one core, and never places them again while they spin. So one
  // that has come to share a core with another, or with a driver that spins, moves on.
  void keep_apart(std::size_t worker) {
    const std::uint64_t cpu = sched_getcpu() + 1;
    if (cpu == word(worker, kCpu) && cpu != driver_cpu()) return;
    word(worker, kCpu) = 0;  // Or the other would take this core for ours, and leave it too.
    cpu_set_t allowed;
    if (spinner_.is_resting() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t free = allowed;
    for (std::size_t other = 0; other <= workers_; ++other) {
      const std::uint64_t taken = other < workers_ ? word(other, kCpu) : driver_cpu();
      if (taken) CPU_CLR(taken - 1, &free);
    }
    if (!CPU_ISSET(cpu - 1, &free) && sched_setaffinity(0, sizeof free, &free) == 0)
      sched_setaffinity(0, sizeof allowed, &allowed);  // A pin would collide with other sessions.
    word(worker, kCpu) = sched_getcpu() + 1;
  }

  static std::uint32_t bit_of(std::size_t worker) { return 1U << worker % 32; }

  template <class Chosen>
  void wake_each(Chosen is_chosen) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    std::uint32_t bits = 0;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      if (load(header_.asleep + worker) && is_chosen(worker)) bits |= bit_of(worker);
    }
    if (!bits) return;
    __atomic_fetch_add(word32(kWakeCount), 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, word32(kWakeCount), FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
  }

  void sleep_on_wake_count(std::uint32_t count, std::uint32_t bit, double deadline) const {
    double whole = 0;
    const double part = std::modf(deadline, &whole);
    const timespec until{static_cast<time_t>(whole), static_cast<long>(1e9 * part)};
    syscall(SYS_futex, word32(kWakeCount), FUTEX_WAIT_BITSET, count, &until, nullptr, bit);
  }

  std::uint8_t* memory_;
  Header header_;
  std::size_t workers_, cores_;
  int pipe_;
  Mailboxes mailboxes_;
  std::vector<double> deadlines_;  // 0 for a worker whose answer is not awaited.
  bool ended_ = false, just_answered_ = false;
  Spinner<> spinner_;
};

}  // namespace envserver::link

// When to spin before sleeping.
//
// Waking a core that has gone idle can cost ten cheap steps, so an end that waits first spins, and
// yields now and then. But on a crowded machine it may hold the core that its peer needs, because
// a yield hands a core over only within a scheduling group, such as one terminal's processes. So
// each process adds up the time that its spins waste, and when there is too much it rests from
// spinning, for longer each time. A slow peer has the same effect.
#pragma once

#include <sched.h>
#include <time.h>

#include <algorithm>

namespace envserver::link {

// The clock of Python's `time.monotonic`.
inline double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

struct Linux {
  static double time() { return now(); }
  static void yield() { sched_yield(); }
};

template <class System = Linux>
class Spinner {
 public:
  bool is_resting() const { return System::time() < rest_until_; }

  // Whether `ready` came true before it was time to sleep. A peer that sleeps may wake on this
  // core, so unless it spins, each look is followed by a yield.
  template <class Ready>
  bool spin(Ready ready, bool peer_spins) {
    const double start = System::time();
    if (start < rest_until_) return ready();
    while (true) {
      for (int looks = peer_spins && !shares_core_ ? kLooksPerYield : 1; looks > 0; --looks) {
        if (ready()) return true;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
      }
      const double yielded = System::time();
      System::yield();
      const double time = System::time();
      shares_core_ = time - yielded > kHandOverSeconds;
      if (time - start > kSpinSeconds) return note_waste(time - start), ready();
    }
  }

  // As `spin`, for a driver whose workers fill the cores. It yields until the one on its core has
  // answered, so that nobody has to be woken. Yields that are refused are waste, and so is one that
  // went to a stranger for so long that the workers fell asleep.
  template <class Ready, class HoldsUp, class Asleep>
  bool yield_to_peers(Ready ready, HoldsUp holds_up_a_peer, Asleep are_peers_asleep) {
    const double start = System::time();
    if (ready() || start < rest_until_) return ready();
    int yields = 0;
    do {
      if (++yields > kMostYields)
        return note_waste(std::max(System::time() - start, kSpinSeconds / 10)), false;
      System::yield();
    } while (!ready() && holds_up_a_peer());
    if (const double taken = System::time() - start; taken > kSpinSeconds && are_peers_asleep())
      note_waste(taken);
    return spin(ready, false);
  }

 private:
  static constexpr double kSpinSeconds = 1e-3;      // Enough for a small policy to choose.
  static constexpr double kHandOverSeconds = 3e-6;  // A longer yield has run another process.
  static constexpr int kLooksPerYield = 1000, kMostYields = 4;
  // A few stalls of a virtual machine cause no rest, since a tenth of all time is forgiven.
  static constexpr double kMostWaste = 12e-3, kLongestRest = 0.64;

  void note_waste(double seconds) {
    const double time = System::time();
    waste_ = std::max(waste_ - (time - forgiven_at_) / 10, 0.0);
    if (waste_ == 0) rest_ = kLongestRest / 32;
    waste_ += std::min(seconds, kMostWaste / 3);
    forgiven_at_ = time;
    if (waste_ <= kMostWaste) return;
    rest_until_ = forgiven_at_ = time + rest_;
    rest_ = std::min(2 * rest_, kLongestRest);
    waste_ = kMostWaste - kSpinSeconds;
  }

  double waste_ = 0, forgiven_at_ = 0, rest_ = 0, rest_until_ = 0;
  bool shares_core_ = false;
};

}  // namespace envserver::link

// When to spin before sleeping. envserver/link/spinner.py gives the reasons.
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

class Spinner {
 public:
  bool would_spin(bool peer_spins) const {
    return (peer_spins && credit_ >= 0) || now() >= rest_until_;
  }

  // Whether `ready` came true before it was time to sleep.
  template <class Ready>
  bool spin(Ready ready, bool peer_spins) {
    if (ready()) return true;
    const double start = now();
    if (peer_spins && spin_briefly(ready, start)) return true;
    if (start < rest_until_) return false;
    while (true) {
      for (int looks = peer_spins ? looks_per_yield_ : 1; looks > 0; --looks) {
        if (ready()) return true;
        relax();
      }
      const double yielded = now();
      sched_yield();
      const double time = now();
      looks_per_yield_ = time - yielded > kHandOverSeconds ? 1 : kLooksPerYield;
      if (time - start > kSpinSeconds) {
        note_waste(time, time - start);
        return ready();
      }
    }
  }

  // As `spin`, for an end that shares its core with those that it waits for.
  template <class Ready, class InTheWay, class Asleep>
  bool give_way(Ready ready, InTheWay is_in_the_way, Asleep are_peers_asleep) {
    const double start = now();
    if (ready() || start < rest_until_) return ready();
    int offers = 0;
    do {
      if (++offers > kMostOffers) {
        const double time = now();
        return note_waste(time, std::max(time - start, kRefusalWaste)), false;
      }
      sched_yield();
    } while (!ready() && is_in_the_way());
    if (const double time = now(); time - start > kSpinSeconds && are_peers_asleep())
      note_waste(time, time - start);
    return spin(ready, false);
  }

 private:
  static constexpr double kBriefSeconds = 100e-6, kSleepSeconds = 40e-6;
  static constexpr double kMostCredit = 10e-3, kCreditForSleep = 5e-6;
  static constexpr double kSpinSeconds = 1e-3, kMostAtOnce = 4e-3, kMostWaste = 12e-3;
  static constexpr double kForgivenShare = 0.1, kShortestRest = 0.02, kLongestRest = 0.64;
  static constexpr double kHandOverSeconds = 3e-6;
  static constexpr int kLooksPerYield = 1000;
  static constexpr int kMostOffers = 4;
  static constexpr double kRefusalWaste = 100e-6;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }

  template <class Ready>
  bool spin_briefly(Ready ready, double start) {
    if (credit_ < 0) return credit_ += kCreditForSleep, false;
    double spent = 0;
    while (!ready()) {
      if (spent = now() - start; spent > kBriefSeconds) return credit_ -= kBriefSeconds, false;
      relax();
    }
    credit_ = std::min(credit_ + kSleepSeconds - spent, kMostCredit);
    return true;
  }

  void note_waste(double time, double seconds) {
    waste_ = std::max(waste_ - kForgivenShare * (time - forgiven_at_), 0.0);
    if (waste_ == 0) rest_ = kShortestRest;
    waste_ += std::min(seconds, kMostAtOnce);
    forgiven_at_ = time;
    if (waste_ > kMostWaste) {
      rest_until_ = forgiven_at_ = time + rest_;
      rest_ = std::min(2 * rest_, kLongestRest);
      waste_ = kMostWaste - kSpinSeconds;
    }
  }

  double credit_ = kMostCredit;
  double waste_ = 0, forgiven_at_ = 0, rest_ = kShortestRest, rest_until_ = 0;
  int looks_per_yield_ = kLooksPerYield;
};

}  // namespace envserver::link

// When an end spins, against a clock that only yields move.
#include "spinner.h"

#include <gtest/gtest.h>

namespace envserver::link {
namespace {

struct Simulated {
  static double time() { return clock; }
  static void yield() { clock += yield_seconds, ++yields; }

  static inline double clock = 0, yield_seconds = 0;
  static inline int yields = 0;
};

class Spinning : public testing::Test {
 protected:
  Spinning() { Simulated::clock = 1, Simulated::yield_seconds = 10e-6, Simulated::yields = 0; }

  static bool never() { return false; }
  static bool always() { return true; }
  static auto in(double seconds) {
    return [due = Simulated::clock + seconds] { return Simulated::clock >= due; };
  }

  // Of 100 steps that each last for some time slices of 2 ms.
  int steps_yielded_through(int slices, bool workers_fall_asleep) {
    Simulated::yield_seconds = 2e-3;
    int count = 0;
    for (int step = 0; step < 100; ++step) {
      const int start = Simulated::yields;
      spinner.yield_to_peers([&] { return Simulated::yields >= start + slices; }, always,
                             [&] { return workers_fall_asleep; });
      count += Simulated::yields > start;
    }
    return count;
  }

  Spinner<Simulated> spinner;
};

TEST_F(Spinning, LastsForAMillisecond) {
  EXPECT_TRUE(spinner.spin(in(0.5e-3), true));
  Simulated::yields = 0;
  EXPECT_FALSE(spinner.spin(in(2e-3), true));
  EXPECT_NEAR(Simulated::yields, 100, 1);
}

TEST_F(Spinning, OffersTheCoreAfterEveryLookOnlyToAPeerThatSleeps) {
  for (const auto& [peer_spins, yields] : {std::pair(true, 0), std::pair(false, 9)}) {
    int looks = 0;
    EXPECT_TRUE(spinner.spin([&] { return ++looks == 10; }, peer_spins));
    EXPECT_EQ(Simulated::yields, yields);
  }
}

TEST_F(Spinning, RestsAfterMuchWasteAndThenTriesAgain) {
  int spins = 0;
  for (; spins < 100 && !spinner.is_resting(); ++spins) spinner.spin(never, true);
  EXPECT_GT(spins, 10);
  EXPECT_LT(spins, 20);
  EXPECT_FALSE(spinner.spin(in(1e-5), true));
  Simulated::clock += 1;
  EXPECT_TRUE(spinner.spin(in(1e-5), true));
}

TEST_F(Spinning, ADriverWhoseYieldsAreRefusedSleepsAndSoonStopsTrying) {
  EXPECT_FALSE(spinner.yield_to_peers(never, always, never));
  EXPECT_EQ(Simulated::yields, 4);
  for (int step = 0; step < 1000; ++step) spinner.yield_to_peers(never, always, never);
  EXPECT_LT(Simulated::yields, 1000);
}

TEST_F(Spinning, ADriverYieldsThroughAStepOfAFewTimeSlices) {
  EXPECT_EQ(steps_yielded_through(3, false), 100);
}

TEST_F(Spinning, ADriverSoonStopsInterruptingLongerSteps) {
  EXPECT_LT(steps_yielded_through(10, false), 10);
}

TEST_F(Spinning, ADriverWhoseCoreGoesToABusyStrangerSoonStopsYielding) {
  EXPECT_LT(steps_yielded_through(1, true), 10);
}

}  // namespace
}  // namespace envserver::link

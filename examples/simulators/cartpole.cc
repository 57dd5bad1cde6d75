// CartPole as a library, with the physics and the limits of Gymnasium's CartPole-v1.
//
//   c++ -O2 -shared -fPIC -I"$(envserver --sdk-path)" cartpole.cc -o libcartpole.so
//   agentclient train --env ./libcartpole.so
#include <envserver.h>

#include <cmath>
#include <random>

class CartPole {
 public:
  explicit CartPole(envserver_env* env) : gravity_(envserver_number(env, "gravity", 9.8)) {
    envserver_floats(env, ENVSERVER_OBSERVATION, nullptr, state_, 4, -INFINITY, INFINITY);
    envserver_discrete(env, ENVSERVER_ACTION, nullptr, &action_, 2);
    envserver_shareable(env);
  }

  void reset(uint64_t seed) {
    std::minstd_rand random(seed % 2147483646 + 1);
    random.discard(2);  // The first numbers of neighbouring seeds are alike.
    for (float& each : state_) each = std::uniform_real_distribution(-0.05F, 0.05F)(random);
    steps_ = 0;
  }

  // The equations of Barto, Sutton and Anderson (1983), without friction.
  envserver_result step() {
    constexpr double kMass = 1.1, kPoleMass = 0.1, kHalfLength = 0.5, kSeconds = 0.02;
    auto& [position, velocity, angle, spin] = state_;
    const double sine = std::sin(angle), cosine = std::cos(angle), force = action_ ? 10 : -10;
    const double pull = (force + kPoleMass * kHalfLength * spin * spin * sine) / kMass;
    const double turn = (gravity_ * sine - cosine * pull) /
                        (kHalfLength * (4.0 / 3 - kPoleMass * cosine * cosine / kMass));
    position += kSeconds * velocity;
    velocity += kSeconds * (pull - kPoleMass * kHalfLength * turn * cosine / kMass);
    angle += kSeconds * spin;
    spin += kSeconds * turn;
    return {1, std::abs(position) > 2.4 || std::abs(angle) > 0.20944, ++steps_ >= 500};
  }

 private:
  double gravity_;
  float state_[4] = {};
  int64_t action_ = 0;
  int steps_ = 0;
};

ENVSERVER_CLASS(CartPole)

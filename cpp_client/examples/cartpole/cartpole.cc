// A simulator written in C++: a pole on a cart that is pushed with a continuous force.
// cartpole_env.py makes it a Gymnasium environment.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <cmath>

namespace {

constexpr double kGravity = 9.8, kCartMass = 1, kPoleMass = 0.1, kHalfLength = 0.5;
constexpr double kMass = kCartMass + kPoleMass, kSeconds = 0.02;

struct CartPole {
  std::array<double, 4> state{};  // Position, velocity, angle and angular velocity.

  // The equations of Barto, Sutton and Anderson (1983), without friction.
  void push(double newtons) {
    auto& [position, velocity, angle, spin] = state;
    const double sine = std::sin(angle), cosine = std::cos(angle);
    const double pull = (newtons + kPoleMass * kHalfLength * spin * spin * sine) / kMass;
    const double turn = (kGravity * sine - cosine * pull) /
                        (kHalfLength * (4.0 / 3 - kPoleMass * cosine * cosine / kMass));
    velocity += kSeconds * (pull - kPoleMass * kHalfLength * turn * cosine / kMass);
    spin += kSeconds * turn;
    position += kSeconds * velocity;
    angle += kSeconds * spin;
  }

  bool has_fallen() const { return std::abs(state[0]) > 2.4 || std::abs(state[2]) > 0.21; }
};

}  // namespace

PYBIND11_MODULE(cartpole_sim, module) {
  pybind11::class_<CartPole>(module, "CartPole")
      .def(pybind11::init())
      .def_readwrite("state", &CartPole::state)
      .def("push", &CartPole::push)
      .def("has_fallen", &CartPole::has_fallen);
}

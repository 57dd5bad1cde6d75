// Balances a CartPole by a rule of thumb:  step 127.0.0.1:50051
#include <agentclient/vector_env.h>

#include <iostream>

int main(int argc, char** argv) {
  using agentclient::Array;
  try {
    agentclient::VectorEnv env(argc > 1 ? argv[1] : "127.0.0.1:50051");
    agentclient::Step step = env.reset(/*seed=*/0);
    double total = 0;
    while (!step.terminated[0] && !step.truncated[0]) {
      // One column for each leaf of the space, with one row for each environment.
      const auto state = step.observations[0].array().as<float>();
      const std::int64_t push_right = state[2] + state[3] > 0;
      step = env.step({Array::of<std::int64_t>({push_right})});
      total += step.rewards[0];
    }
    std::cout << env.environment().name << ": return " << total << '\n';
  } catch (const agentclient::RemoteError& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

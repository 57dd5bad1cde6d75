// The example's CartPole as a program. With the argument "pipe" it speaks on stdin and stdout, as a
// user's own protocol would: 'R' and a seed, or 'S' and an action.
#include <string_view>

#include "../../examples/simulators/cartpole.cc"

void serve_pipe() {
  envserver_env env{};
  CartPole pole(&env);
  const auto bound = [&](int role) {
    return ((envserver_field_*)env.spaces[role].fields.data)->values;
  };
  for (int64_t command[2]; fread(command, sizeof command, 1, stdin);) {
    envserver_result result{};
    *static_cast<int64_t*>(bound(ENVSERVER_ACTION)) = command[1];
    command[0] == 'R' ? pole.reset(command[1]) : void(result = pole.step());
    fwrite(&result, sizeof result, 1, stdout);
    fwrite(bound(ENVSERVER_OBSERVATION), sizeof(float), 4, stdout);
    fflush(stdout);
  }
}

int main(int count, char** arguments) {
  if (count > 1 && std::string_view(arguments[1]) == "pipe") return serve_pipe(), 0;
  envserver_env* env = envserver_connect();
  CartPole pole(env);
  for (uint64_t seed = 0; envserver_reset(env, &seed);) {
    pole.reset(seed);
    envserver_result last{};
    while (envserver_exchange(env, last.reward, last.terminated, last.truncated))
      last = pole.step();
  }
}

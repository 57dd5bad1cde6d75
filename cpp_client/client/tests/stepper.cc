// A vector that the tests in tests/fleet operate, beside one of the Python client's.
//
//   stepper NUM_ENVS SERVERS MAX_RESTARTS TIMEOUT ADDRESS...
//
// A negative MAX_RESTARTS turns restarts off. Each line of input has it take a step. For that, and
// for its opening, it prints each environment's variable PLACE, with a ! where one reports a
// failure. An error is printed as its class and its message.
//
//   stepper ADDRESS
//
// This form follows a scenario of tests/faults/test_scenarios.py, which describes the commands.
#include <iostream>
#include <iterator>
#include <sstream>

#include "agentclient/vector_env.h"

namespace {

using namespace agentclient;

void print(VectorEnv& envs, const Step& step) {
  const std::vector<Value> places = envs.call("variable", {"PLACE"});
  for (std::size_t env = 0; env < places.size(); ++env)
    std::cout << places[env].text() << (step.infos[env].find("env_failure") ? "! " : " ");
  std::cout << std::endl;
}

void print_results(const Step& step) {
  const Array& observations = step.observations[0].array();
  for (std::size_t env = 0; env < step.env_ids.size(); ++env) {
    std::cout << observations.at(2 * env) << (step.terminated[env] ? "." : "")
              << (step.truncated[env] ? "!" : "") << ' ';
  }
}

void obey(VectorEnv& envs, Snapshot& saved, const std::string& verb,
          const std::vector<std::int64_t>& numbers) {
  if (verb == "reset") print_results(envs.reset(0));
  if (verb == "step") print_results(envs.step({Array::of(numbers)}));
  if (verb == "send") envs.send({Array::of(numbers)});
  if (verb == "set") envs.set_attr("gain", {numbers.begin(), numbers.end()});
  if (verb == "call") envs.call("add", {1});
  if (verb == "crash") envs.call("crash_if", {0});
  if (verb == "snapshot") saved = envs.snapshot();
  if (verb == "restore") envs.restore(saved);
  if (verb == "draw")
    std::cout << static_cast<int>(1e6 *
                                  envs.step({Array::of(numbers)}).observations[0].array().at(1));
  for (const Value& each : verb == "get" ? envs.get_attr("gain") : std::vector<Value>())
    std::cout << each.number() << ' ';
}

void follow_scenario(const std::string& address) {
  Options options;
  options.env = "Puppet";
  options.num_envs = 4;
  options.workers = options.max_restarts = 2;
  options.restart_on_failure = true;
  options.on_notice = [](const std::string& news) { std::cerr << news << std::endl; };
  VectorEnv envs(address, options);
  Snapshot saved;
  for (std::string line, verb; std::getline(std::cin, line); std::cout << std::endl) {
    std::istringstream words(line);
    words >> verb;
    try {
      obey(envs, saved, verb, {std::istream_iterator<std::int64_t>(words), {}});
    } catch (const EnvError&) {
      std::cout << "EnvError";
    } catch (const RefusedError&) {
      std::cout << "RefusedError";
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2) return follow_scenario(argv[1]), 0;
  Options options;
  options.num_envs = std::stoi(argv[1]);
  options.servers = std::stoi(argv[2]);
  options.max_restarts = std::stoi(argv[3]);
  options.restart_on_failure = options.max_restarts >= 0;
  options.timeout = std::stod(argv[4]);
  options.transport = Transport::kTcp;
  VectorEnv envs = argc == 6 ? VectorEnv(argv[5], options)
                             : VectorEnv(std::vector<std::string>(argv + 5, argv + argc), options);
  print(envs, envs.reset(0));
  for (std::string line; std::getline(std::cin, line);)
    print(envs, envs.step({Array::of(std::vector<std::int64_t>(options.num_envs))}));
  envs.close();
} catch (const ServerUnavailableError& error) {
  std::cout << "ServerUnavailableError: " << error.what() << std::endl;
} catch (const RefusedError& error) {
  std::cout << "RefusedError: " << error.what() << std::endl;
} catch (const RemoteError& error) {
  std::cout << "RemoteError: " << error.what() << std::endl;
}

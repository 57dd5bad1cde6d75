// Gymnasium environments in an envserver, from C++. docs/cpp.md is the guide.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agentclient/error.h"
#include "agentclient/snapshot.h"
#include "agentclient/space.h"
#include "agentclient/value.h"

namespace agentclient {

// kAuto tries kShm, then kTcp, then kGrpc. kMixed is only ever reported.
enum class Transport { kAuto, kShm, kGrpc, kMixed, kTcp };
const char* name_of(Transport transport);  // As in Python, such as "tcp".

enum class Autoreset { kNextStep, kSameStep, kDisabled };

// Paths of PEM files. An empty `ca` trusts the public authorities.
struct Tls {
  std::string ca, cert, key;
};

// Each is the argument of the same name of Python's `make_vec`.
struct Options {
  std::string env;
  int num_envs = 1;
  int servers = 0;  // How many to wait for.
  int workers = 0;  // On each server. 0 is one for each environment, unless they are shareable.
  Autoreset autoreset = Autoreset::kNextStep;
  Transport transport = Transport::kAuto;
  std::string render_mode;
  double timeout = 120;  // Seconds for any one call. 0, or a server with --debug, has no limit.
  std::string token;     // The default is ENVSERVER_TOKEN, unless ENVSERVER_ADDRESS is another.
  std::optional<Tls> tls;
  bool restart_on_failure = false;
  // With that, a new worker replays its environments, unless their server has been lost.
  bool replay_on_restart = false;
  int max_restarts = 10;
  std::function<void(const EnvError&)> on_restart;
  // Hears of servers that go and come, of a session that falls back to gRPC, and once of each
  // thing that Python's client warns of, such as an info value that arrives as its repr.
  std::function<void(const std::string&)> on_notice;
};

// The operator's `--env` and the options bound to it.
struct Source {
  std::string spec, preset;
  std::vector<std::string> kwargs, wrappers, preset_options;
  bool isolate = false, native_vector = false;
};

struct Environment {
  std::string name;
  std::string id;  // Gymnasium's, or empty.
  Space observation_space, action_space;
  Value metadata;
  std::optional<double> reward_threshold;
  std::optional<std::int64_t> max_episode_steps;
  std::optional<Autoreset> native_autoreset;  // The one mode that a native vector has.
  Source source;
};

// One column for each of a space's leaves, with a row for each environment. A column is an Array,
// or a List for a leaf of variable size. Actions of another dtype are sent as they are, never cast.
using Columns = std::vector<Value>;

struct Step {
  // The end of an episode that a same-step reset has replaced.
  struct Final {
    Value observation, info;
  };

  std::vector<int> env_ids;  // Everything else has a row for each of these.
  Columns observations;
  std::vector<double> rewards;
  std::vector<bool> terminated, truncated;
  std::vector<Value> infos;  // Maps.
  std::vector<std::optional<Final>> finals;
};

enum class Observations { kAll, kLast };

// What a network chose at one step, for one environment after another.
struct Choice {
  std::vector<float> actions;       // Before a Box's bounds or a Discrete's start were applied.
  std::vector<std::uint8_t> masks;  // Empty unless the network uses them.
};

struct Rollout {
  std::vector<Step> steps;
  std::vector<Choice> choices;
};

// What a server offers. Of the options, only `token`, `tls` and `timeout` matter.
std::vector<Environment> describe(const std::string& address, const Options& options = {});

// Of the servers that these addresses, @FILEs and @DIRs name, those that answer. There is at least
// one, or `options.servers`.
std::vector<std::string> find_servers(const std::vector<std::string>& addresses,
                                      const Options& options = {});

// Environments on one server or many, which end with the object. It takes one call at a time: a
// call that finds another thread in one throws RefusedError.
class VectorEnv {
 public:
  explicit VectorEnv(const std::string& address, const Options& options = {});
  explicit VectorEnv(const std::vector<std::string>& addresses, const Options& options = {});
  VectorEnv(std::initializer_list<std::string> addresses, const Options& options)
      : VectorEnv(std::vector(addresses), options) {}
  VectorEnv(VectorEnv&&) noexcept;
  VectorEnv& operator=(VectorEnv&&) noexcept;
  ~VectorEnv();

  const Environment& environment() const;
  int num_envs() const;
  int num_workers() const;
  Transport transport() const;  // The one in use.
  int restarts() const;

  // Resets `env_ids`, or all. Environment i gets `seed + i`. Results of theirs that were never
  // received are dropped.
  Step reset(std::optional<std::int64_t> seed = {}, const Value& options = {},
             const std::vector<int>& env_ids = {});
  Step step(const Columns& actions);

  // What as many calls of `step` would return, for one message. The timeout counts for each step.
  // With kLast, only the last step has observations.
  std::vector<Step> step_many(const std::vector<Columns>& actions,
                              Observations observations = Observations::kAll);
  // The same, with actions that the workers choose by what `agent::Agent::network` returns. Without
  // a seed, they take the likeliest.
  Rollout rollout(const Value& network, int steps, std::optional<std::uint64_t> seed);

  // Starts a step of `env_ids`, or of all, and returns at once.
  void send(const Columns& actions, const std::vector<int>& env_ids = {});
  // Waits until `min_envs` have stepped, and returns every result that is ready.
  Step recv(int min_envs = 1);

  // One frame from each environment: an Array for "rgb_array", text for "ansi".
  std::vector<Value> render();

  // Public attributes of `env_ids`, or of all, with one value for each of them. These wait for
  // those environments' steps, whose results stay to be received. A missing attribute throws
  // NoAttributeError. A failure here restarts no worker: the next step or reset does.
  //
  // Calls a method, or reads an attribute that is no method.
  std::vector<Value> call(const std::string& name, const Value::List& args = {},
                          const Value::Map& kwargs = {}, const std::vector<int>& env_ids = {});
  std::vector<Value> get_attr(const std::string& name, const std::vector<int>& env_ids = {});
  // A worker that is restarted is given these values again.
  void set_attr(const std::string& name, const std::vector<Value>& values,
                const std::vector<int>& env_ids = {});

  // Copies the workers on their servers. No step may await `recv`. An environment whose state lies
  // partly outside its process is refused, and the session goes on.
  [[nodiscard]] Snapshot snapshot();
  // Goes back to one of this vector's snapshots, as often as you like. Results that were never
  // received are dropped, and a worker that has crashed or timed out lives again.
  void restore(const Snapshot& snapshot);

  // Closes the environments and throws if one fails at that, which the destructor cannot.
  void close();

 private:
  class Driver;
  Driver& driver() const;
  template <class Work>
  auto with_driver(Work work);

  std::unique_ptr<Driver> driver_;
  std::atomic<bool> calling_ = false;
};

}  // namespace agentclient

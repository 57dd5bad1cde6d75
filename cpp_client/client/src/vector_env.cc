#include "agentclient/vector_env.h"

#include <unistd.h>

#include <tuple>

#include "driver.h"

namespace agentclient {
namespace {

// Holds the flag that says that a call is running.
class OneCall {
 public:
  explicit OneCall(std::atomic<bool>& calling) : calling_(calling) {
    if (calling.exchange(true, std::memory_order_acquire))
      throw RefusedError("another thread is in a call on this environment; give each its own");
  }
  OneCall(const OneCall&) = delete;
  ~OneCall() { calling_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& calling_;
};

}  // namespace

const char* name_of(Transport transport) {
  switch (transport) {
    case Transport::kShm:
      return "shm";
    case Transport::kTcp:
      return "tcp";
    case Transport::kGrpc:
      return "grpc";
    case Transport::kMixed:
      return "mixed";
    default:
      return "auto";
  }
}

std::vector<Environment> describe(const std::string& address, const Options& options) {
  const pb::Server server = Connection(address, options).describe();
  std::vector<Environment> environments;
  for (const pb::Environment& each : server.environments()) {
    environments.push_back(blaming_the_server([&] { return read_environment(each); }));
  }
  return environments;
}

std::vector<std::string> find_servers(const std::vector<std::string>& addresses,
                                      const Options& options) {
  std::vector<std::string> found;
  for (const Answer& answer : ServerList(addresses, options).gather()) {
    if (answer.server) found.push_back(answer.address);
  }
  return found;
}

VectorEnv::VectorEnv(const std::string& address, const Options& options)
    : driver_(blaming_the_server([&] {
        return std::make_unique<Driver>(std::vector{address},
                                        !address.starts_with('@') && options.servers < 1, options);
      })) {}
VectorEnv::VectorEnv(const std::vector<std::string>& addresses, const Options& options)
    : driver_(
          blaming_the_server([&] { return std::make_unique<Driver>(addresses, false, options); })) {
}
VectorEnv::VectorEnv(VectorEnv&& other) noexcept : driver_(std::move(other.driver_)) {}

VectorEnv& VectorEnv::operator=(VectorEnv&& other) noexcept {
  VectorEnv replaced(std::move(other));
  driver_.swap(replaced.driver_);
  return *this;
}

VectorEnv::~VectorEnv() {
  // In a forked child, ending the session would call into gRPC and end the parent's.
  if (driver_ && driver_->owner != getpid()) std::ignore = driver_.release();
}

VectorEnv::Driver& VectorEnv::driver() const {
  if (!driver_) throw RefusedError("the session has been closed");
  if (driver_->owner != getpid())
    throw RefusedError("the session belongs to the parent of this forked process");
  return *driver_;
}

template <class Work>
auto VectorEnv::with_driver(Work work) {
  const OneCall call(calling_);
  return driver().guard(work);
}

const Environment& VectorEnv::environment() const { return driver().fleet.environment; }
int VectorEnv::num_envs() const { return driver().num_envs(); }
int VectorEnv::num_workers() const { return static_cast<int>(driver().fleet.workers.size()); }
Transport VectorEnv::transport() const { return driver().fleet.transport(); }
int VectorEnv::restarts() const { return driver().recovery.restarts; }

Step VectorEnv::reset(std::optional<std::int64_t> seed, const Value& options,
                      const std::vector<int>& env_ids) {
  return with_driver([&](Driver& it) { return it.reset(seed, options, env_ids); });
}

Step VectorEnv::step(const Columns& actions) {
  return with_driver([&](Driver& it) { return it.step(actions); });
}

std::vector<Step> VectorEnv::step_many(const std::vector<Columns>& actions,
                                       Observations observations) {
  return with_driver([&](Driver& it) { return it.step_many(actions, observations); });
}

Rollout VectorEnv::rollout(const Value& network, int steps, std::optional<std::uint64_t> seed) {
  return with_driver([&](Driver& it) { return it.rollout(network, steps, seed); });
}

void VectorEnv::send(const Columns& actions, const std::vector<int>& env_ids) {
  with_driver([&](Driver& it) { it.send(actions, env_ids, true); });
}

Step VectorEnv::recv(int min_envs) {
  return with_driver([&](Driver& it) { return it.receive(min_envs); });
}

std::vector<Value> VectorEnv::render() {
  return with_driver([](Driver& it) { return it.render(); });
}

std::vector<Value> VectorEnv::call(const std::string& name, const Value::List& args,
                                   const Value::Map& kwargs, const std::vector<int>& env_ids) {
  return with_driver([&](Driver& it) {
    return it.reach(pb::Attribute::CALL, name, {Value(args), Value(kwargs)}, env_ids);
  });
}

std::vector<Value> VectorEnv::get_attr(const std::string& name, const std::vector<int>& env_ids) {
  return with_driver([&](Driver& it) { return it.reach(pb::Attribute::GET, name, {}, env_ids); });
}

void VectorEnv::set_attr(const std::string& name, const std::vector<Value>& values,
                         const std::vector<int>& env_ids) {
  with_driver([&](Driver& it) { it.reach(pb::Attribute::SET, name, values, env_ids); });
}

Snapshot VectorEnv::snapshot() {
  return with_driver([](Driver& it) { return it.snapshot(); });
}

void VectorEnv::restore(const Snapshot& snapshot) {
  with_driver([&](Driver& it) { it.restore(snapshot); });
}

void VectorEnv::close() {
  if (driver_ && driver_->owner != getpid()) return;
  const OneCall call(calling_);
  if (const std::unique_ptr<Driver> closing = std::move(driver_))
    blaming_the_server([&] { closing->close(); });
}

}  // namespace agentclient

#include "agentclient/vector_env.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>

#include "batch.h"
#include "fleet.h"
#include "packing.h"
#include "recovery.h"

namespace agentclient {
namespace {

// The readers say std::invalid_argument, and know nothing of whose bytes they read.
template <class Work>
auto blaming_the_server(Work work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw ProtocolError(std::string("the server broke the protocol: ") + error.what());
  }
}

}  // namespace

// A vector's workers, driven together.
class VectorEnv::Pool {
 public:
  Pool(const std::vector<std::string>& addresses, bool only, const Options& options)
      : fleet(addresses, only, options),
        recovery(options),
        restarts_(options.restart_on_failure),
        autoresets_(options.autoreset != Autoreset::kDisabled),
        action_leaves_(fleet.environment.action_space.leaves()),
        batch_(fleet.environment.observation_space, options.num_envs),
        states_(options.num_envs, State::kNeedsReset),
        orders_(fleet.workers.size()) {}

  template <class Work>
  auto guard(Work work) {
    if (broken_) throw ProtocolError("the session has ended: the server broke the protocol");
    try {
      blaming_the_server([&] { fleet.bring_home(); });
      return blaming_the_server(work);
    } catch (const ProtocolError&) {
      broken_ = true;
      throw;
    }
  }

  void send(const Columns& actions, const std::vector<int>& env_ids, bool first_ready) {
    const std::vector<int> envs = checked(env_ids);
    check_actions(action_leaves_, actions, envs.size());
    for (const int env : envs) check_may_step(env);
    std::vector<std::pair<Worker*, Order>> orders;
    for (const auto& [worker, positions] : by_worker(envs)) {
      orders.emplace_back(worker, make_order(*worker, action_leaves_, actions, envs, positions));
      worker->session->check_size(*worker, orders.back().second.command);
    }
    for (auto& [worker, order] : orders) enqueue(*worker, std::move(order));
    fleet.flush(first_ready);
  }

  Step receive(int min_envs) {
    if (min_envs < 1 || min_envs > count(State::kAwaited) + count(State::kArrived)) {
      throw RefusedError("recv would wait for ever: fewer than " + std::to_string(min_envs) +
                         " environments have been sent an action");
    }
    for (std::vector<Worker*> busy = busy_workers(); !busy.empty(); busy = busy_workers()) {
      fleet.wait_any(busy, count(State::kArrived) < min_envs ? Deadline::max() : Clock::now());
      for (Worker* worker : busy) {
        if (worker->is_due()) collect(*worker);
      }
      if (count(State::kArrived) >= min_envs) break;
    }
    return take_arrived();
  }

  // In lock-step, one failure loses the results of all.
  Step receive_all() {
    std::exception_ptr first;
    for (Worker* worker : busy_workers()) {
      try {
        collect(*worker);
      } catch (const RemoteError&) {
        if (!first) first = std::current_exception();
      }
    }
    if (!first) return take_arrived();
    std::ranges::fill(states_, State::kNeedsReset);
    std::rethrow_exception(first);
  }

  Step reset(std::optional<std::int64_t> seed, const Value& options,
             const std::vector<int>& env_ids) {
    require_idle("reset");
    if (seed && (*seed < 0 || *seed >= std::int64_t{1} << 62))
      throw RefusedError("a seed is from 0 to 2^62");
    const std::vector<int> envs = checked(env_ids);
    std::vector<std::pair<Worker*, Order>> orders;
    for (const auto& [worker, positions] : by_worker(envs)) {
      Order& order = orders.emplace_back(worker, Order{}).second;
      pb::Reset& reset = *order.command.mutable_reset();
      Value::List seeds;
      for (const std::size_t at : positions) {
        order.envs.push_back(envs[at]);
        reset.add_rows(envs[at] - worker->first_env);
        recovery.note_seed(envs[at], seeds.emplace_back(seed ? Value(*seed + envs[at]) : Value()));
      }
      reset.set_seeds(pack(seeds));
      reset.set_options(pack(Value::List(positions.size(), options)));
      worker->session->check_size(*worker, order.command);
    }
    for (auto& [worker, order] : orders) enqueue(*worker, std::move(order));
    return receive_all();
  }

  // Asks one worker after another, so that a failure leaves nothing unanswered.
  std::vector<Value> ask_all(const pb::Command& command) {
    std::vector<Value> answers;
    for (Worker& worker : fleet.workers) {
      if (command.has_close() && (worker.death || worker.moved || !orders_of(worker).empty()))
        continue;
      worker.session->post(worker, command);
      const Value some = unpack(answer(worker, command).values());
      answers.insert(answers.end(), some.list().begin(), some.list().end());
    }
    return answers;
  }

  void require_idle(const std::string& verb) const {
    if (count(State::kAwaited) + count(State::kArrived) > 0)
      throw RefusedError("recv every result before you " + verb);
  }

  int num_envs() const { return static_cast<int>(states_.size()); }

  Fleet fleet;
  Recovery recovery;
  const pid_t owner = getpid();

 private:
  enum class State { kNeedsReset, kIdle, kAwaited, kArrived };

  std::ptrdiff_t count(State state) const { return std::ranges::count(states_, state); }

  std::deque<Order>& orders_of(const Worker& worker) { return orders_[fleet.number_of(worker)]; }

  std::vector<int> checked(std::vector<int> envs) const {
    if (envs.empty()) {
      envs.resize(states_.size());
      std::iota(envs.begin(), envs.end(), 0);
      return envs;
    }
    std::vector<int> sorted = envs;
    std::ranges::sort(sorted);
    if (sorted.front() < 0 || sorted.back() >= num_envs() ||
        std::ranges::adjacent_find(sorted) != sorted.end()) {
      throw RefusedError("environment ids must be distinct, and from 0 to " +
                         std::to_string(num_envs() - 1));
    }
    return envs;
  }

  // The workers check for themselves, but one's refusal would not stop the others.
  void check_may_step(int env) const {
    const char* why = nullptr;
    if (states_[env] == State::kNeedsReset) {
      why = " needs a reset: it is new, or a failure lost its last result";
    } else if (states_[env] != State::kIdle) {
      why = " has an action already; recv its result first";
    } else if (!autoresets_ && batch_.has_ended(env)) {
      why = " has ended its episode and autoreset is off; reset it";
    }
    if (why) throw RefusedError("environment " + std::to_string(env) + why);
  }

  // For each worker concerned, the positions of its environments in `envs`, by row.
  std::vector<std::pair<Worker*, std::vector<std::size_t>>> by_worker(
      const std::vector<int>& envs) {
    std::vector<std::size_t> positions(envs.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::sort(positions, {}, [&](std::size_t at) { return envs[at]; });
    std::vector<std::pair<Worker*, std::vector<std::size_t>>> shares;
    Worker* worker = fleet.workers.data();
    for (const std::size_t at : positions) {
      while (envs[at] >= worker->first_env + worker->num_envs) ++worker;
      if (shares.empty() || shares.back().first != worker) shares.emplace_back().first = worker;
      shares.back().second.push_back(at);
    }
    return shares;
  }

  std::vector<Worker*> busy_workers() {
    std::vector<Worker*> busy;
    for (Worker& worker : fleet.workers) {
      if (!orders_of(worker).empty()) busy.push_back(&worker);
    }
    return busy;
  }

  void enqueue(Worker& worker, Order order) {
    for (const int env : order.envs) states_[env] = State::kAwaited;
    orders_of(worker).push_back(std::move(order));
    if (orders_of(worker).size() == 1) post_next(worker);
  }

  void post_next(Worker& worker) {
    const Order& order = orders_of(worker).front();
    order.write_frame(worker);
    worker.session->post(worker, order.command);
  }

  // Waits for the worker's present order, and posts its next one.
  void collect(Worker& worker) {
    std::deque<Order>& orders = orders_of(worker);
    try {
      batch_.gather(worker, orders.front().envs, answer(worker, orders.front().command));
    } catch (const RemoteError&) {
      for (const Order& lost : std::exchange(orders, {})) {
        for (const int env : lost.envs) states_[env] = State::kNeedsReset;
      }
      throw;
    }
    for (const int env : orders.front().envs) {
      states_[env] = State::kArrived;
      recovery.note_result(env, batch_.has_ended(env));
    }
    orders.pop_front();
    if (!orders.empty()) {
      post_next(worker);
      fleet.flush(true);
    }
  }

  pb::Result answer(Worker& worker, const pb::Command& command) {
    while (true) {
      try {
        return worker.session->finish(worker);
      } catch (const EnvError&) {
        if (!restarts_ || !(command.has_step() || command.has_reset())) throw;
        recovery.replace(fleet, batch_, worker, std::current_exception());
      } catch (const ServerUnavailableError&) {
        if (!restarts_ || command.has_close()) throw;
        recovery.replace(fleet, batch_, worker, std::current_exception());
      }
      worker.session->post(worker, command);  // A recovered group answers a step without taking it.
    }
  }

  Step take_arrived() {
    std::vector<int> envs;
    for (int env = 0; env < num_envs(); ++env) {
      if (states_[env] == State::kArrived) {
        states_[env] = State::kIdle;
        envs.push_back(env);
      }
    }
    return batch_.take(std::move(envs));
  }

  bool restarts_, autoresets_, broken_ = false;
  std::vector<Leaf> action_leaves_;
  Batch batch_;
  std::vector<State> states_;
  std::vector<std::deque<Order>> orders_;  // By worker. The first has been posted.
};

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
  for (const Answer& answer : gather(addresses, options)) {
    if (answer.server) found.push_back(answer.address);
  }
  return found;
}

VectorEnv::VectorEnv(const std::string& address, const Options& options)
    : pool_(blaming_the_server([&] {
        return std::make_unique<Pool>(std::vector{address},
                                      !address.starts_with('@') && options.servers < 1, options);
      })) {}
VectorEnv::VectorEnv(const std::vector<std::string>& addresses, const Options& options)
    : pool_(blaming_the_server([&] { return std::make_unique<Pool>(addresses, false, options); })) {
}
VectorEnv::VectorEnv(VectorEnv&&) noexcept = default;
VectorEnv& VectorEnv::operator=(VectorEnv&&) noexcept = default;

VectorEnv::~VectorEnv() {
  // In a forked child, ending the session would call into gRPC and end the parent's.
  if (pool_ && pool_->owner != getpid()) std::ignore = pool_.release();
}

VectorEnv::Pool& VectorEnv::pool() const {
  if (!pool_) throw RefusedError("the session has been closed");
  if (pool_->owner != getpid())
    throw RefusedError("the session belongs to the parent of this forked process");
  return *pool_;
}

const Environment& VectorEnv::environment() const { return pool().fleet.environment; }
int VectorEnv::num_envs() const { return pool().num_envs(); }
Transport VectorEnv::transport() const { return pool().fleet.transport(); }
int VectorEnv::restarts() const { return pool().recovery.restarts; }

Step VectorEnv::reset(std::optional<std::int64_t> seed, const Value& options,
                      const std::vector<int>& env_ids) {
  return pool().guard([&] { return pool().reset(seed, options, env_ids); });
}

Step VectorEnv::step(const Columns& actions) {
  return pool().guard([&] {
    pool().send(actions, {}, false);
    return pool().receive_all();
  });
}

void VectorEnv::send(const Columns& actions, const std::vector<int>& env_ids) {
  pool().guard([&] { pool().send(actions, env_ids, true); });
}

Step VectorEnv::recv(int min_envs) {
  return pool().guard([&] { return pool().receive(min_envs); });
}

std::vector<Value> VectorEnv::render() {
  pool().require_idle("render");
  pb::Command command;
  command.mutable_render();
  return pool().guard([&] { return pool().ask_all(command); });
}

void VectorEnv::close() {
  if (pool_ && pool_->owner != getpid()) return;
  const std::unique_ptr<Pool> closing = std::move(pool_);
  pb::Command command;
  command.mutable_close();
  try {
    if (closing) closing->guard([&] { closing->ask_all(command); });
  } catch (const ServerUnavailableError&) {  // It has taken its environments along.
  }
}

}  // namespace agentclient

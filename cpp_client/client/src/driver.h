// A vector's workers, driven together. It mirrors agentclient/stepping/driver.py.
#pragma once

#include <unistd.h>

#include <deque>
#include <functional>
#include <vector>

#include "actions.h"
#include "fleet.h"
#include "recovery.h"
#include "results.h"
#include "tapes.h"

namespace agentclient {

// The readers say std::invalid_argument, and know nothing of whose bytes they read.
template <class Work>
auto blaming_the_server(Work work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw ProtocolError(std::string("the server broke the protocol: ") + error.what());
  }
}

// A lock step is a `send` to all environments, and the receiving of all their results.
class VectorEnv::Driver {
 public:
  Driver(const std::vector<std::string>& addresses, bool only, const Options& options);

  // Every call but `close` goes through this, and `work` is given the driver.
  template <class Work>
  auto guard(Work work) {
    if (broken_) throw ProtocolError("the session has ended: the server broke the protocol");
    try {
      return blaming_the_server([&] {
        fleet.move_back();
        return work(*this);
      });
    } catch (const ProtocolError&) {
      broken_ = true;
      throw;
    }
  }

  Step step(const Columns& actions);
  std::vector<Step> step_many(const std::vector<Columns>& actions, Observations observations);
  Rollout rollout(const Value& network, int steps, std::optional<std::uint64_t> seed);
  void send(const Columns& actions, const std::vector<int>& env_ids, bool first_ready);
  Step receive(int min_envs);
  Step reset(std::optional<std::int64_t> seed, const Value& options,
             const std::vector<int>& env_ids);
  std::vector<Value> render();
  // Closes the environments of every idle worker, and then throws the first one's failure.
  void close();
  // `given` is a call's [args, kwargs], or for SET a value for each environment.
  std::vector<Value> reach(pb::Attribute::Verb verb, const std::string& name,
                           const Value::List& given, const std::vector<int>& env_ids);
  Snapshot snapshot();
  void restore(const Snapshot& snapshot);
  int num_envs() const { return static_cast<int>(states_.size()); }

  Fleet fleet;
  Recovery recovery;
  const pid_t owner = getpid();

 private:
  enum class State { kNeedsReset, kIdle, kAwaited, kArrived };
  // What some of one worker's environments are to do.
  struct Order {
    core::Turn turn;
    Share share;
    std::string message;
    Tapes* tapes = nullptr;  // Of a sequence.
  };
  // Hears of a command's values for one share. If an environment raises, only those before it do.
  using OnValues = std::function<void(const Share&, const Value::List&)>;
  // Hears how many of a share's environments have carried a command out.
  using OnObeyed = std::function<void(const Share&, std::size_t)>;

  std::ptrdiff_t count(State state) const { return std::ranges::count(states_, state); }
  std::deque<Order>& orders_of(const Worker& worker) { return orders_[fleet.number_of(worker)]; }
  std::vector<int> checked(std::vector<int> envs) const;
  void check_may_step(int env) const;
  std::vector<Worker*> busy_workers();

  // It refuses what is too large before anything has moved.
  std::vector<Order> make_orders(core::Turn turn, const std::vector<int>& envs,
                                 const std::function<std::string(const Share&)>& message);
  std::vector<Value> ask(const std::vector<int>& envs,
                         const std::function<pb::Command(const Share&)>& command,
                         const OnObeyed& on_obeyed = {});
  void post(std::vector<Order> orders, bool first_ready);
  void run(std::vector<Order> orders, const OnValues& on_values = {});
  void finish(const std::vector<Worker*>& workers, const OnValues& on_values = {});
  void collect(Worker& worker, const OnValues& on_values = {});
  std::string answer(Worker& worker, Order& order);
  Step take(std::vector<int> envs);

  Tapes plan_sequence(pb::Sequence request, std::int64_t steps);
  std::vector<Step> run_sequence(Tapes& tapes);
  void take_tape(const Worker& worker, const Order& order, std::string_view tape);

  bool restarts_, autoresets_, broken_ = false;
  std::vector<Leaf> action_leaves_;
  Warn warn_;
  Results results_;
  std::vector<int> all_envs_;
  std::vector<State> states_;
  std::vector<std::deque<Order>> orders_;  // By worker. The first has been posted.
};

}  // namespace agentclient

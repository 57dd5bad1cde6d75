#include "driver.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "values.h"
#include "waiting.h"

namespace agentclient {
namespace {

Warn saying_each_once(const Warn& say) {
  return [say, said = std::set<std::string>()](const std::string& warning) mutable {
    if (say && said.insert(warning).second) say(warning);
  };
}

}  // namespace

VectorEnv::Driver::Driver(const std::vector<std::string>& addresses, bool only,
                          const Options& options)
    : fleet(addresses, only, options),
      recovery(options),
      restarts_(options.restart_on_failure),
      autoresets_(options.autoreset != Autoreset::kDisabled),
      action_leaves_(fleet.environment.action_space.leaves()),
      warn_(saying_each_once(options.on_notice)),
      // Recovery needs the last observations, which a failed step may overwrite in the frame.
      results_(fleet.environment.observation_space, options.num_envs,
               restarts_ ? nullptr : fleet.workers[0].session.get(), warn_),
      all_envs_(options.num_envs),
      states_(options.num_envs, State::kNeedsReset),
      orders_(fleet.workers.size()) {
  std::iota(all_envs_.begin(), all_envs_.end(), 0);
}

// If one worker fails, the results of all are lost.
Step VectorEnv::Driver::step(const Columns& actions) {
  send(actions, {}, false);
  try {
    fleet.for_each_session([](Session& session, auto) { session.link().wait(core::kAll); });
    finish(busy_workers());
  } catch (const RemoteError&) {
    std::ranges::fill(states_, State::kNeedsReset);
    throw;
  }
  return take(all_envs_);
}

void VectorEnv::Driver::send(const Columns& actions, const std::vector<int>& env_ids,
                             bool first_ready) {
  const std::vector<int> envs = checked(env_ids);
  check_actions(action_leaves_, actions, envs.size());
  for (const int env : envs) check_may_step(env);
  const auto put = [&](const Share& share) { return put_actions(share, action_leaves_, actions); };
  post(make_orders(core::kStep, envs, put), first_ready);
}

Step VectorEnv::Driver::receive(int min_envs) {
  if (min_envs < 1 || min_envs > count(State::kAwaited) + count(State::kArrived)) {
    throw RefusedError("recv would wait for ever: fewer than " + std::to_string(min_envs) +
                       " environments have been sent an action");
  }
  for (std::vector<Worker*> busy = busy_workers(); !busy.empty(); busy = busy_workers()) {
    wait_any(busy, count(State::kArrived) < min_envs);
    for (Worker* worker : busy) {
      if (worker->is_due()) collect(*worker);
    }
    if (count(State::kArrived) >= min_envs) break;
  }
  std::vector<int> envs = all_envs_;
  std::erase_if(envs, [this](int env) { return states_[env] != State::kArrived; });
  return take(std::move(envs));
}

Step VectorEnv::Driver::reset(std::optional<std::int64_t> seed, const Value& options,
                              const std::vector<int>& env_ids) {
  if (seed && (*seed < 0 || *seed >= std::int64_t{1} << 62))
    throw RefusedError("a seed is from 0 to 2^62");
  std::vector<int> envs = checked(env_ids);
  std::ranges::sort(envs);
  std::vector<Order> orders = make_orders(core::kReset, envs, [&](const Share& share) {
    pb::Reset reset;
    for (const std::uint32_t row : share.rows()) reset.add_rows(row);
    Value::List seeds;
    for (const int env : share.envs) seeds.emplace_back(seed.value_or(0) + env);
    if (seed) reset.set_seeds(pack(seeds));
    if (!options.is_null()) reset.set_options(pack(Value::List(seeds.size(), options)));
    return reset.SerializeAsString();
  });
  for (const int env : envs) recovery.note_seed(env, seed ? Value(*seed + env) : Value());
  try {
    run(std::move(orders));
  } catch (const RemoteError&) {
    for (const int env : envs) {
      if (states_[env] == State::kArrived) states_[env] = State::kNeedsReset;
    }
    throw;
  }
  return take(std::move(envs));
}

std::vector<Value> VectorEnv::Driver::render() {
  pb::Command command;
  command.mutable_render();
  return ask(all_envs_, [&](const Share&) { return command; });
}

std::vector<Value> VectorEnv::Driver::reach(pb::Attribute::Verb verb, const std::string& name,
                                            const Value::List& given,
                                            const std::vector<int>& env_ids) {
  const std::vector<int> envs = checked(env_ids);
  const bool sets = verb == pb::Attribute::SET;
  if (sets && given.size() != envs.size()) {
    throw RefusedError("expected " + std::to_string(envs.size()) + " values for " + name +
                       ", but got " + std::to_string(given.size()));
  }
  const auto command = [&](const Share& share) {
    pb::Command command;
    pb::Attribute& attribute = *command.mutable_attribute();
    attribute.set_name(name);
    attribute.set_verb(verb);
    for (const std::uint32_t row : share.rows()) attribute.add_rows(row);
    Value::List own;
    for (std::size_t i = 0; sets && i < share.envs.size(); ++i)
      own.push_back(given[share.positions[i]]);
    if (!given.empty()) attribute.set_arguments(pack(sets ? own : given));
    return command;
  };
  if (verb == pb::Attribute::CALL) recovery.note_call(name);
  return ask(envs, command, [&](const Share& share, std::size_t count) {
    for (std::size_t i = 0; sets && i < count; ++i)
      recovery.note_attribute(share.envs[i], name, given[share.positions[i]]);
  });
}

std::vector<Value> VectorEnv::Driver::ask(const std::vector<int>& envs,
                                          const std::function<pb::Command(const Share&)>& command,
                                          const OnObeyed& on_obeyed) {
  std::vector<Value> found(envs.size());
  const auto message = [&](const Share& share) { return command(share).SerializeAsString(); };
  const auto on_values = [&](const Share& share, const Value::List& some) {
    for (std::size_t i = 0; i < some.size(); ++i) found[share.positions[i]] = some[i];
    if (on_obeyed) on_obeyed(share, some.size());
  };
  run(make_orders(core::kCommand, envs, message), on_values);
  return found;
}

void VectorEnv::Driver::close() {
  if (broken_) return;
  pb::Command command;
  command.mutable_close();
  std::vector<Worker*> idle;
  for (Worker& worker : fleet.workers) {
    if (worker.death || worker.moved || !orders_of(worker).empty()) continue;
    worker.post(core::kCommand, command.SerializeAsString());
    idle.push_back(&worker);
  }
  fleet.flush(false);
  std::exception_ptr first;
  for (Worker* worker : idle) {
    try {
      worker->finish();
      worker->session->allow_for_last_work();
    } catch (const ServerUnavailableError&) {  // It has taken its environments along.
    } catch (const RemoteError&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

std::vector<int> VectorEnv::Driver::checked(std::vector<int> envs) const {
  if (envs.empty()) return all_envs_;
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
void VectorEnv::Driver::check_may_step(int env) const {
  const char* why = nullptr;
  if (states_[env] == State::kNeedsReset) {
    why = " needs a reset: it is new, or a failure lost its last result";
  } else if (states_[env] != State::kIdle) {
    why = " has an action already; recv its result first";
  } else if (!autoresets_ && results_.has_ended(env)) {
    why = " has ended its episode and autoreset is off; reset it";
  }
  if (why) throw RefusedError("environment " + std::to_string(env) + why);
}

std::vector<Worker*> VectorEnv::Driver::busy_workers() {
  std::vector<Worker*> busy;
  for (Worker& worker : fleet.workers) {
    if (!orders_of(worker).empty()) busy.push_back(&worker);
  }
  return busy;
}

std::vector<VectorEnv::Driver::Order> VectorEnv::Driver::make_orders(
    core::Turn turn, const std::vector<int>& envs,
    const std::function<std::string(const Share&)>& message) {
  std::vector<Order> orders;
  for (Share& share : divide(fleet.workers, envs)) {
    std::string own = message(share);
    const Worker& worker = *share.worker;
    worker.session->check_size(own.size() + (turn == core::kStep ? worker.action_size : 0));
    orders.push_back({turn, std::move(share), std::move(own)});
  }
  return orders;
}

// A worker takes one order at a time. Any further ones for it wait in its queue.
void VectorEnv::Driver::post(std::vector<Order> orders, bool first_ready) {
  for (Order& order : orders) {
    const Worker& worker = *order.share.worker;
    for (const int env : order.share.envs) {
      if (order.turn != core::kCommand) states_[env] = State::kAwaited;
    }
    if (orders_of(worker).empty()) worker.post(order.turn, order.message);
    orders_of(worker).push_back(std::move(order));
  }
  fleet.flush(first_ready);
}

// Any order but a step, once its workers are idle. Their steps stay to be received.
void VectorEnv::Driver::run(std::vector<Order> orders, const OnValues& on_values) {
  std::vector<Worker*> workers(orders.size());
  std::ranges::transform(orders, workers.begin(), [](Order& each) { return each.share.worker; });
  finish(workers);
  post(std::move(orders), false);
  finish(workers, on_values);
}

// Waits until these workers are idle, and then throws the first failure.
void VectorEnv::Driver::finish(const std::vector<Worker*>& workers, const OnValues& on_values) {
  std::exception_ptr first;
  for (Worker* worker : workers) {
    try {
      while (!orders_of(*worker).empty()) collect(*worker, on_values);
    } catch (const RemoteError&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

// Waits for the worker's present order, and posts its next one.
void VectorEnv::Driver::collect(Worker& worker, const OnValues& on_values) {
  std::deque<Order>& orders = orders_of(worker);
  Order& order = orders.front();
  std::string message;
  try {
    message = answer(worker, order);
  } catch (const RemoteError& error) {
    if (order.tapes && (error.step > 0 || !dynamic_cast<const RefusedError*>(&error)))
      order.tapes->has_moved = true;
    recovery.note_refusal(worker);
    const auto* own = dynamic_cast<const EnvError*>(&error);
    if (order.turn == core::kCommand && own && own->kind == EnvError::Kind::kRaised) {
      const auto& envs = order.share.envs;
      const auto culprit = std::ranges::find(envs, own->env_index.value_or(-1));
      if (culprit != envs.end()) on_values(order.share, Value::List(culprit - envs.begin()));
    }
    for (const Order& lost : std::exchange(orders, {})) {
      for (const int env : lost.share.envs) {
        if (lost.turn != core::kCommand) states_[env] = State::kNeedsReset;
      }
    }
    throw;
  }
  if (!order.tapes) recovery.note_answers(worker, 1);
  if (order.turn == core::kCommand) {
    const Value values = unpack(message, warn_);
    if (values.list().size() != order.share.envs.size())
      throw std::invalid_argument("it answered for another number of environments");
    on_values(order.share, values.list());
  } else if (order.tapes) {
    take_tape(worker, order, message);
  } else {
    results_.gather(*worker.session, order.share.envs, message);
    for (const int env : order.share.envs) {
      states_[env] = State::kArrived;
      recovery.note_result(env, results_.has_ended(env));
    }
  }
  orders.pop_front();
  if (orders.empty()) return;
  worker.post(orders.front().turn, orders.front().message);
  fleet.flush(true);
}

// A failed command restarts no worker, unless it is to replay.
std::string VectorEnv::Driver::answer(Worker& worker, Order& order) {
  while (true) {
    try {
      return worker.finish(warn_);
    } catch (const EnvError& error) {
      if (!restarts_ || (order.turn == core::kCommand && !recovery.repeats_command(worker, error)))
        throw;
      if (order.tapes && !worker.salvaged.empty()) {
        take_tape(worker, order, std::exchange(worker.salvaged, {}));
        order.message = order.tapes->message(fleet.number_of(worker));
      }
      recovery.replace(fleet, results_, worker, std::current_exception());
    } catch (const ServerUnavailableError&) {
      if (!restarts_) throw;
      recovery.replace(fleet, results_, worker, std::current_exception());
    }
    worker.post(order.turn, order.message);  // A recovered group answers a step without taking it.
    fleet.flush(true);
  }
}

Step VectorEnv::Driver::take(std::vector<int> envs) {
  for (const int env : envs) states_[env] = State::kIdle;
  return results_.take(std::move(envs));
}

}  // namespace agentclient

// The driver's sequences. They mirror agentclient/stepping/sequences.py.
#include <numeric>

#include "driver.h"
#include "values.h"

namespace agentclient {
namespace {

std::vector<int> envs_of(const Worker& worker) {
  std::vector<int> envs(worker.num_envs);
  std::iota(envs.begin(), envs.end(), worker.first_env);
  return envs;
}

// Only an error that is thrown says so. The cause of a restart reads as it does for `step`.
[[noreturn]] void rethrow_naming_the_step() {
  const auto cause = [](const RemoteError& error) {
    return "at step " + std::to_string(error.step.value_or(0)) + " of the sequence, " +
           error.what();
  };
  try {
    throw;
  } catch (const EnvError& error) {
    if (!error.step) throw;
    throw error.with_cause(cause(error));
  } catch (const RefusedError& error) {
    if (error.step.value_or(0) == 0) throw;
    throw at_step(RefusedError(cause(error)), error.step);
  }
}

}  // namespace

std::vector<Step> VectorEnv::Driver::step_many(const std::vector<Columns>& actions,
                                               Observations observations) {
  pb::Sequence request;
  request.set_last_only(observations == Observations::kLast);
  Tapes tapes = plan_sequence(request, std::ssize(actions));
  const std::vector<Share> shares = divide(fleet.workers, all_envs_);
  for (const Columns& each : actions) {
    check_actions(action_leaves_, each, all_envs_.size());
    for (std::size_t at = 0; at < shares.size(); ++at)
      tapes.add_actions(at, *shares[at].worker, put_actions(shares[at], action_leaves_, each));
  }
  return run_sequence(tapes);
}

Rollout VectorEnv::Driver::rollout(const Value& network, int steps,
                                   std::optional<std::uint64_t> seed) {
  pb::Sequence request;
  request.set_network(pack(network));
  if (seed) request.set_seed(*seed);
  Tapes tapes = plan_sequence(request, steps);
  return {run_sequence(tapes), tapes.choices(fleet.workers, fleet.environment.action_space)};
}

Tapes VectorEnv::Driver::plan_sequence(pb::Sequence request, std::int64_t steps) {
  if (steps < 1) throw RefusedError("a sequence needs at least one step");
  for (const int env : all_envs_) check_may_step(env);
  for (const Worker& worker : fleet.workers)
    worker.session->check_size(steps * worker.num_envs *
                               results_.record_width(!request.last_only()));
  request.set_steps(steps);
  request.set_keeps_tape(restarts_);
  return {std::move(request), fleet.workers.size()};
}

// If one worker fails, the results of all are lost.
std::vector<Step> VectorEnv::Driver::run_sequence(Tapes& tapes) {
  const auto message = [&](const Share& share) {
    return tapes.message(fleet.number_of(*share.worker));
  };
  try {
    for (std::vector<int> unfinished = all_envs_; !unfinished.empty();) {
      std::vector<Order> orders = make_orders(core::kSequence, unfinished, message);
      for (Order& order : orders) order.tapes = &tapes;
      run(std::move(orders));
      unfinished.clear();
      for (const Worker& worker : fleet.workers) {
        if (!tapes.is_finished(fleet.number_of(worker)))
          std::ranges::copy(envs_of(worker), std::back_inserter(unfinished));
      }
    }
  } catch (const RemoteError&) {
    std::ranges::fill(states_, tapes.has_moved ? State::kNeedsReset : State::kIdle);
    rethrow_naming_the_step();
  }
  std::vector<Step> steps;
  for (std::size_t step = 0; step < tapes.steps(); ++step) {
    for (const Worker& worker : fleet.workers) {
      const Tapes::Record& record = tapes.record(fleet.number_of(worker), step);
      const std::vector<int> envs = envs_of(worker);
      results_.gather_rows(envs, record.rows, tapes.has_observations());
      results_.gather_side(envs, record.side);
    }
    steps.push_back(
        results_.take(all_envs_, tapes.has_observations() || step + 1 == tapes.steps()));
  }
  std::ranges::fill(states_, State::kIdle);
  return steps;
}

// Afterwards the results are those of its last step, from which a restart would begin.
void VectorEnv::Driver::take_tape(const Worker& worker, const Order& order, std::string_view tape) {
  const std::vector<int>& envs = order.share.envs;
  const auto records = order.tapes->add(fleet.number_of(worker), tape);
  if (records.empty()) return;
  recovery.note_answers(worker, records.size());
  results_.gather(*worker.session, envs, records.back().side);  // For what is on no tape.
  for (const Tapes::Record& record : restarts_ ? records : records.last(1)) {
    results_.gather_rows(envs, record.rows, order.tapes->has_observations());
    for (const int env : envs) recovery.note_result(env, results_.has_ended(env));
  }
}

}  // namespace agentclient

// `step_many` against as many calls of `step`, and `rollout`.
#include "checks.h"

namespace agentclient {
namespace {

class Sequence : public RealServer {
 protected:
  // Two vectors, of which one takes the actions as a sequence.
  void expect_as_steps(const char* env, const std::vector<Columns>& actions, Observations which) {
    VectorEnv many = open(env, 3, 2), other = open(env, 3, 2);
    many.reset(1), other.reset(1);
    for (int round = 0; round < 2; ++round) {
      const std::vector<Step> steps = many.step_many(actions, which);
      ASSERT_EQ(steps.size(), actions.size());
      for (std::size_t at = 0; at < steps.size(); ++at) {
        Step expected = other.step(actions[at]);
        if (which == Observations::kLast && at + 1 < steps.size()) expected.observations.clear();
        expect_same(steps[at], expected);
      }
      expect_same(many.step(zeros(3)), other.step(zeros(3)));
    }
    EXPECT_EQ(many.restarts(), other.restarts());
  }

  static void expect_same(const Step& got, const Step& expected) {
    EXPECT_EQ(got.observations, expected.observations);
    EXPECT_EQ(got.rewards, expected.rewards);
    EXPECT_EQ(got.terminated, expected.terminated);
    EXPECT_EQ(got.truncated, expected.truncated);
    EXPECT_EQ(got.infos, expected.infos);
    for (std::size_t at = 0; at < expected.finals.size(); ++at) {
      const Step::Final ours = got.finals[at].value_or(Step::Final()),
                        theirs = expected.finals[at].value_or(Step::Final());
      EXPECT_EQ(ours.observation, theirs.observation);
      EXPECT_EQ(ours.info, theirs.info);
    }
  }

  static std::vector<Columns> with_fault(std::int64_t fault) {
    std::vector<Columns> actions(9, zeros(3));
    actions[3] = orders({0, fault, 0});
    return actions;
  }
};

INSTANTIATE_TEST_SUITE_P(Transports, Sequence,
                         testing::Values(Transport::kShm, Transport::kTcp, Transport::kGrpc),
                         [](const auto& each) { return name_of(each.param); });

TEST_P(Sequence, GivesTheResultsOfAsManySteps) {
  std::vector<Columns> actions(30, orders({0, 1, 1}));
  actions[1] = {Array::of<std::int32_t>({1, 0, 1})};  // These go into the side messages.
  expect_as_steps("CartPole-v1", actions, Observations::kAll);
  options.autoreset = Autoreset::kSameStep;
  expect_as_steps("CartPole-v1", actions, Observations::kLast);
}

TEST_P(Sequence, ARestartMidwayGivesWhatSingleStepsDo) {
  options.restart_on_failure = true;
  expect_as_steps("Puppet", with_fault(4), Observations::kAll);
  options.autoreset = Autoreset::kSameStep;
  expect_as_steps("Puppet", with_fault(2), Observations::kLast);
}

TEST_P(Sequence, AFailureNamesItsStepAndLosesAllResults) {
  VectorEnv envs = open("Puppet", 3, 2);
  envs.reset();
  const auto error = caught<EnvError>([&] { envs.step_many(with_fault(4)); });
  EXPECT_TRUE(says(error, "at step 3 of the sequence, environment 1"));
  EXPECT_EQ(error.step, 3);
  EXPECT_TRUE(says(caught<RefusedError>([&] { envs.step(zeros(3)); }), "needs a reset"));
}

TEST_P(Sequence, TheTimeoutCountsForEachStep) {
  options.timeout = 3;
  VectorEnv envs = open("Puppet", 1, 1);
  envs.reset();
  EXPECT_EQ(envs.step_many(std::vector(2, orders({1}))).size(), 2);
}

TEST_P(Sequence, ARolloutReturnsWhatItsNetworkChoseAndABadOneMovesNothing) {
  VectorEnv envs = open("CartPole-v1", 3, 2);
  envs.reset(0);
  const auto network = [](std::int64_t inputs) {  // It always pushes to the right.
    const Value::List layer{Array(DType::of<float>(), {2, inputs}), Array::of<float>({0, 1})};
    return Value(Value::List{Value::List{Value(layer)}, true, Value(), Value(), false});
  };
  EXPECT_TRUE(says(caught<RefusedError>([&] { envs.rollout(network(5), 4, {}); }), "not fit"));
  EXPECT_TRUE(says(caught<RefusedError>([&] { envs.rollout(network(4), 1 << 30, {}); }), "limit"));
  const Rollout rollout = envs.rollout(network(4), 4, {});
  EXPECT_EQ(rollout.choices[3].actions, std::vector<float>(3, 1));
  envs.reset(0);
  expect_same(rollout.steps[3], envs.step_many(std::vector(4, orders({1, 1, 1})))[3]);
}

}  // namespace
}  // namespace agentclient

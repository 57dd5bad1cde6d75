// Against real servers, which tests/cpp/test_client.py starts and names in the environment.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "checks.h"

namespace agentclient {
namespace {

INSTANTIATE_TEST_SUITE_P(Transports, RealServer,
                         testing::Values(Transport::kShm, Transport::kTcp, Transport::kGrpc),
                         [](const auto& each) { return name_of(each.param); });

TEST_P(RealServer, StepsCartPoleAsGymnasiumDoes) {
  options.render_mode = "rgb_array";
  VectorEnv envs = open("CartPole-v1", 3, 2);
  EXPECT_EQ(envs.transport(), GetParam());
  EXPECT_EQ(envs.environment().observation_space.shape, Shape{4});
  EXPECT_EQ(envs.environment().action_space.counts, Shape{2});
  EXPECT_EQ(envs.environment().reward_threshold, 475);
  Step step = envs.reset(5);
  for (int t = 0; t < 30; ++t) step = envs.step(zeros(3));
  const auto bytes = step.observations[0].array().bytes();
  std::string hex;
  for (const std::byte each : bytes)
    hex += {"0123456789abcdef"[int(each) >> 4], "0123456789abcdef"[int(each) & 15]};
  EXPECT_EQ(hex, variable("TEST_CARTPOLE_BYTES"));
  EXPECT_EQ(envs.render().at(2).array().shape(), (Shape{400, 600, 3}));
  envs.close();
  EXPECT_THROW(envs.reset(), RefusedError);
}

TEST_P(RealServer, CarriesNestedSpacesInfosOptionsAndOddActions) {
  options.autoreset = Autoreset::kSameStep;
  VectorEnv envs = open("Scripted", 2, 1);
  const std::vector<Leaf> leaves = envs.environment().observation_space.leaves();
  ASSERT_EQ(leaves.size(), 2U);
  EXPECT_EQ(leaves[1].path, (Value::List{"note", 0}));
  const Value given = Value::Map{{"big", std::string(100'000, 'x')}, {"real", 2.0}};
  Step step = envs.reset(7, given);
  EXPECT_EQ(*step.infos[1].find("given"), Value(Value::List{8, given}));
  EXPECT_EQ(step.infos[1].find("colour")->number(), 2);
  EXPECT_EQ(step.observations[1].list()[0].text().size(), 3U);

  step = envs.step({Array::of<double>({0.1, 0.2}, {2, 1})});  // The space is float32.
  EXPECT_EQ(step.finals[1]->info.find("given")->list()[0], Value(Array::of<double>({0.2})));
  EXPECT_EQ(leaves[0].pick(step.finals[1]->observation).array().shape(), Shape{2});

  step = envs.step({Array::of<float>({0.5, 0.25}, {2, 1})});  // These fit the frame.
  EXPECT_EQ(step.finals[1]->info.find("given")->list()[0], Value(Array::of<float>({0.25})));
  EXPECT_EQ(step.observations[1].list()[1].text().size(), 3U);
}

TEST_P(RealServer, ReadsATableOfInfos) {
  VectorEnv envs = open("Puppet", 2, 1);
  envs.reset();
  const Step step = envs.step(zeros(2));
  EXPECT_EQ(*step.infos[1].find("t"), Value(1));
  EXPECT_EQ(step.infos[1].find("half")->number(), 0.5);
}

TEST_P(RealServer, RecvReturnsTheOthersWhileOneIsSlow) {
  VectorEnv envs = open("Puppet", 3, 2);  // The second worker has environments 1 and 2.
  envs.reset();
  envs.send(orders({1}), {0});
  for (int round = 0; round < 3; ++round) {
    envs.send(zeros(1), {2});
    envs.send(zeros(1), {1});
    EXPECT_EQ(envs.recv(2).env_ids, (std::vector{1, 2}));
  }
  EXPECT_THROW(envs.send(zeros(1), {0}), RefusedError);
  EXPECT_THROW(envs.recv(2), RefusedError);
  EXPECT_EQ(envs.recv().env_ids, std::vector{0});
}

TEST_P(RealServer, AResetDropsTheResultsOfItsOwnEnvironmentsAlone) {
  VectorEnv envs = open("Puppet", 3, 2);
  envs.reset();
  envs.send(zeros(3));
  EXPECT_EQ(envs.reset({}, {}, {2, 0}).env_ids, (std::vector{0, 2}));
  EXPECT_EQ(envs.recv().env_ids, std::vector{1});
  const Step step = envs.step(zeros(3));
  EXPECT_EQ(*step.infos[1].find("t"), Value(2));
  EXPECT_EQ(*step.infos[2].find("t"), Value(1));
}

TEST_P(RealServer, RefusesMalformedActionsBeforeAnythingMoves) {
  VectorEnv envs = open("Puppet", 2, 2);
  EXPECT_THROW(envs.step(zeros(2)), RefusedError);
  envs.reset();
  EXPECT_THROW(envs.step(zeros(3)), RefusedError);
  EXPECT_THROW(envs.step({}), RefusedError);
  EXPECT_THROW(envs.send(zeros(2), {1, 2}), RefusedError);
  EXPECT_EQ(*envs.step(zeros(2)).infos[0].find("t"), Value(1));
}

TEST_P(RealServer, AFailureCarriesItsEnvironmentAndCause) {
  using Kind = EnvError::Kind;
  const std::tuple<int, Kind, const char*> faults[] = {{2, Kind::kRaised, "the reactor melted"},
                                                       {3, Kind::kCrashed, "exit code 3"},
                                                       {4, Kind::kCrashed, "SIGSEGV"},
                                                       {5, Kind::kTimedOut, "no answer in 1 s"}};
  for (const auto& [order, kind, cause] : faults) {
    options.timeout = kind == Kind::kTimedOut ? 1 : 60;
    VectorEnv envs = open("Puppet", 2, 1);
    envs.reset();
    const auto error = caught<EnvError>([&] { envs.step(orders({0, order})); });
    EXPECT_EQ(error.kind, kind);
    EXPECT_EQ(error.env_index, 1);
    EXPECT_TRUE(says(error, cause)) << error.what();
    EXPECT_TRUE(kind != Kind::kRaised || error.traceback.find("misbehave") != std::string::npos);
  }
}

TEST_P(RealServer, RestartsAWorkerButNotForEver) {
  options.restart_on_failure = true;
  options.max_restarts = 2;
  options.autoreset = Autoreset::kSameStep;
  VectorEnv envs = open("Puppet", 2, 2);
  const Step first = envs.reset(0);
  const Step step = envs.step(orders({0, 3}));
  EXPECT_EQ(step.truncated, (std::vector{false, true}));
  EXPECT_EQ(step.finals[1]->observation, Value(first.observations[0].array().row(1)));
  EXPECT_NE(step.finals[1]->info.find("env_failure")->text().find("exit code 3"),
            std::string::npos);
  envs.send(orders({0, 3}));
  envs.recv(2);
  EXPECT_TRUE(says(caught<EnvError>([&] { envs.step(orders({0, 3})); }), "giving up after 2"));
  EXPECT_EQ(envs.restarts(), 2);
}

TEST_P(RealServer, ReachesAttributesAndSetsThemAgainAfterARestart) {
  options.restart_on_failure = true;
  VectorEnv envs = open("Puppet", 3, 2);
  envs.reset();
  envs.set_attr("level", {30, 10}, {2, 0});
  EXPECT_EQ(envs.get_attr("level"), (Value::List{10, 1, 30}));
  envs.send(zeros(1), {1});
  EXPECT_EQ(envs.call("add", {1}, {{"b", 2}}, {2, 1}), (Value::List{33, 4}));
  EXPECT_EQ(envs.recv().env_ids, std::vector{1});

  EXPECT_THROW(envs.get_attr("nothing"), NoAttributeError);
  EXPECT_THROW(envs.get_attr("_secret"), RefusedError);
  EXPECT_THROW(envs.set_attr("level", {1}), RefusedError);
  EXPECT_TRUE(says(caught<EnvError>([&] { envs.call("fail"); }), "no such level"));
  envs.step(orders({0, 0, 3}));
  EXPECT_EQ(envs.restarts(), 1);
  EXPECT_EQ(envs.call("level"), (Value::List{10, 1, 30}));
}

TEST_P(RealServer, WhatIsSetAgainIsTheValueAsItWasGiven) {
  options.restart_on_failure = true;
  VectorEnv envs = open("Puppet", 1, 1);
  envs.reset();
  std::vector<Value> given = {Array::of<double>({1, 2})};
  envs.set_attr("level", given);
  given[0] = Array::of<double>({3});
  envs.step(orders({3}));
  EXPECT_EQ(envs.get_attr("level")[0], Value(Array::of<double>({1, 2})));
}

TEST_P(RealServer, ACallDuringAnotherThreadsIsRefusedAndDoesNoHarm) {
  std::promise<void> within, may_go_on;
  options.restart_on_failure = true;
  options.on_restart = [&](const EnvError&) {
    within.set_value();
    may_go_on.get_future().wait();
  };
  VectorEnv envs = open("Puppet", 1, 1);
  envs.reset();
  auto other = std::async(std::launch::async, [&] { return envs.step(orders({2})); });
  within.get_future().wait();
  EXPECT_TRUE(says(caught<RefusedError>([&] { envs.step(zeros(1)); }), "another thread"));
  EXPECT_THROW(envs.get_attr("level"), RefusedError);
  EXPECT_THROW(envs.close(), RefusedError);
  may_go_on.set_value();
  EXPECT_TRUE(other.get().truncated[0]);
  EXPECT_FALSE(envs.step(zeros(1)).truncated[0]);
}

TEST_P(RealServer, AForkedChildIsToldSoAndTheParentGoesOn) {
  std::optional<VectorEnv> envs = open("Puppet", 1, 1);
  envs->reset();
  Snapshot snapshot = envs->snapshot();
  if (fork() == 0) {
    const bool told = says(caught<RefusedError>([&] { envs->step(zeros(1)); }), "forked");
    snapshot.release();
    envs.reset();
    _exit(told ? 0 : 1);
  }
  int status = -1;
  wait(&status);
  EXPECT_EQ(status, 0);
  envs->restore(snapshot);
  EXPECT_EQ(*envs->step(zeros(1)).infos[0].find("t"), Value(1));
}

TEST(Debugging, AServerThatMayWaitAtABreakpointIsGivenAllTheTimeItTakes) {
  const auto step_slowly = [](Transport transport, bool first_ready) {
    Options options;
    options.transport = transport;
    options.timeout = 2;
    VectorEnv envs(variable("TEST_DEBUGGING"), options);
    envs.reset();
    envs.set_attr("delay", {5.5});  // Past the time that a server is given for its verdict, too.
    if (first_ready) envs.send(zeros(1));
    return (first_ready ? envs.recv() : envs.step(zeros(1))).rewards;
  };
  std::vector<std::future<std::vector<double>>> steps;
  for (const Transport transport : {Transport::kShm, Transport::kTcp, Transport::kGrpc}) {
    for (const bool first_ready : {false, true})
      steps.push_back(std::async(std::launch::async, step_slowly, transport, first_ready));
  }
  for (auto& step : steps) EXPECT_EQ(step.get(), std::vector{0.0});
}

TEST(Access, NeedsTheTokenAndTrustedCertificatesAtBothEnds) {
  const std::string keys = variable("TEST_KEYS") + "/";
  const auto open = [&](const char* token, const char* ca, const std::string& holder,
                        const char* server = "TEST_GUARDED") {
    Options options;
    options.token = token;
    options.transport = Transport::kTcp;
    if (*ca) options.tls = {keys + ca, keys + holder + ".pem", keys + holder + ".key"};
    return VectorEnv(variable(server), options);
  };
  VectorEnv envs = open("open-sesame\r\n", "ca.pem", "client");
  envs.reset();
  EXPECT_EQ(envs.step(zeros(1)).rewards, std::vector{1.0});
  EXPECT_EQ(envs.transport(), Transport::kTcp);
  EXPECT_THROW(open("", "ca.pem", "client"), AccessDeniedError);
  EXPECT_THROW(open("open", "ca.pem", "client"), AccessDeniedError);
  EXPECT_THROW(open("caf\xc3\xa9", "ca.pem", "client"), RefusedError);
  EXPECT_THROW(open("open-sesame", "", ""), ServerUnavailableError);
  EXPECT_THROW(open("open-sesame", "stranger-ca.pem", "client"), ServerUnavailableError);
  EXPECT_THROW(open("open-sesame", "ca.pem", "stranger"), ServerUnavailableError);
  EXPECT_THROW(open("open-sesame", "ca.pem", "expired"), ServerUnavailableError);
  EXPECT_THROW(open("", "ca.pem", "client", "TEST_EXPIRED"), ServerUnavailableError);
}

TEST(Connecting, SaysWhatIsWrong) {
  EXPECT_TRUE(says(caught<ServerUnavailableError>([] { describe(variable("TEST_VACANT")); }),
                   "no server at"));
  EXPECT_THROW(describe("50051"), RefusedError);
  Options options;
  options.env = "Nothing-v0";
  EXPECT_TRUE(says(caught<RefusedError>([&] { VectorEnv(variable("TEST_SERVER"), options); }),
                   "it offers CartPole-v1"));
}

}  // namespace
}  // namespace agentclient

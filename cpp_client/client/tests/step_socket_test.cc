// The reading of packets, and a real server's session whose socket breaks.
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "checks.h"
#include "packets.h"

namespace agentclient {
namespace {

// Two workers with a Discrete environment each. Both are awaited.
class TwoWorkers : public testing::Test {
 protected:
  static Layout layout() {
    pb::Layout message;
    const auto place = [](pb::Slot* slot, const char* dtype, int offset, int tag_offset) {
      slot->set_dtype(dtype);
      slot->set_offset(offset);
      slot->set_tag_offset(tag_offset);
    };
    place(message.add_actions(), "int64", 8, 0);
    place(message.add_observations(), "int64", 8, 0);
    place(message.mutable_rewards(), "float64", 24, 2);
    place(message.mutable_terminated(), "bool", 40, 4);
    place(message.mutable_truncated(), "bool", 42, 6);
    message.set_action_size(24);
    message.set_result_size(44);
    pb::Space space;
    space.mutable_discrete()->set_dtype("int64");
    Environment environment;
    environment.observation_space = environment.action_space = read_space(space);
    return {message, environment, 2, 100};
  }

  void feed(std::string_view bytes, std::size_t at_once = 1000) {
    packets.write(core::kStep, false, {"", ""});
    for (std::size_t at = 0; at < bytes.size(); at += at_once)
      packets.feed(std::as_bytes(std::span(bytes.substr(at, at_once))));
  }

  std::string actions = std::string(24, '.'), results = std::string(44, '.');
  Packets packets{
      layout(),
      {std::as_writable_bytes(std::span(actions)), std::as_writable_bytes(std::span(results))},
      {1, 1},
      100};
};

TEST_F(TwoWorkers, OnesRowsArriveInTheirPlacesHoweverTheBytesAreDivided) {
  for (const std::size_t at_once : {1, 7, 1000}) {
    results.replace(0, 44, 44, '.');
    feed(packet({1}, {"a", "b"}, "1234oooooooorrrrrrrrtu"), at_once);
    EXPECT_EQ(results, ".1.2.3.4........oooooooo........rrrrrrrr.t.u");
    EXPECT_EQ(packets.answers[1]->message, "b");
  }
  EXPECT_EQ(packets.count, 3U);
}

TEST_F(TwoWorkers, AHugeHeadIsRefusedFromItsSizeAlone) {
  EXPECT_THROW(feed(std::string(8, '\xFF')), std::invalid_argument);
}

TEST_F(TwoWorkers, AnAnswerThatWasNotAskedForIsRefused) {
  EXPECT_THROW(feed(packet({}, {"a"}, "") + packet({}, {"a"}, "")), std::invalid_argument);
}

class BrokenSocket : public testing::TestWithParam<int> {
 protected:
  BrokenSocket() {
    options.env = "Puppet";
    options.num_envs = options.workers = 2;
    options.transport = Transport::kTcp;
    options.on_notice = [this](const std::string& each) { news.push_back(each); };
  }

  // Shuts down this process's one connection to the server's step port.
  static void break_it(int how) {
    for (int number = 0; number < 1024; ++number) {
      sockaddr_in peer{};
      socklen_t size = sizeof peer;
      if (getpeername(number, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
          peer.sin_family == AF_INET &&
          std::to_string(ntohs(peer.sin_port)) == variable("TEST_STEP_PORT"))
        shutdown(number, how);
    }
  }

  // After SHUT_RD, Linux still delivers an answer that comes before the read, so it has to be slow.
  static std::int64_t revealing_order() { return GetParam() == SHUT_RD ? 1 : 0; }

  Options options;
  std::vector<std::string> news;
};

INSTANTIATE_TEST_SUITE_P(Directions, BrokenSocket, testing::Values(SHUT_RD, SHUT_WR));

TEST_P(BrokenSocket, ALockStepIsTakenExactlyOnceAndTheSessionGoesOnOverGrpc) {
  VectorEnv envs(variable("TEST_SERVER"), options);
  envs.reset();
  envs.step(zeros(2));
  break_it(GetParam());
  EXPECT_EQ(*envs.step(orders({0, revealing_order()})).infos[1].find("t"), Value(2));
  EXPECT_EQ(*envs.step(zeros(2)).infos[1].find("t"), Value(3));
  EXPECT_EQ(envs.transport(), Transport::kGrpc);
  ASSERT_EQ(news.size(), 1U);
  EXPECT_NE(news[0].find("its step socket broke"), std::string::npos);
}

TEST_P(BrokenSocket, NoFirstReadyStepIsLost) {
  VectorEnv envs(variable("TEST_SERVER"), options);
  envs.reset();
  envs.send(zeros(1), {0});
  break_it(GetParam());
  envs.send(orders({revealing_order()}), {1});
  const Step step = envs.recv(2);
  for (const Value& info : step.infos) EXPECT_EQ(*info.find("t"), Value(1));
  EXPECT_EQ(*envs.step(zeros(2)).infos[0].find("t"), Value(2));
  EXPECT_EQ(envs.transport(), Transport::kGrpc);
}

}  // namespace
}  // namespace agentclient

// A server of our own that sends what does not fit.
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "checks.h"
#include "descriptor.h"
#include "envserver.grpc.pb.h"
#include "link.h"
#include "values.h"

namespace agentclient {
namespace {

class BadServer : public testing::Test, public pb::EnvServer::Service {
 protected:
  // As it is set up here, it is a good server of one environment with Discrete spaces.
  BadServer() {
    for (pb::Space* space : {opened.mutable_environment()->mutable_observation_space(),
                             opened.mutable_environment()->mutable_action_space()}) {
      space->mutable_discrete()->set_dtype("int64");
      space->mutable_discrete()->set_n(2);
    }
    opened.set_max_message_bytes(1000);
    opened.add_workers()->set_num_envs(1);
    const auto place = [](pb::Slot* slot, const char* dtype, int offset) {
      slot->set_dtype(dtype);
      slot->set_offset(offset);
    };
    place(layout().add_actions(), "int64", 0);
    place(layout().add_observations(), "int64", 0);
    place(layout().mutable_rewards(), "float64", 8);
    place(layout().mutable_terminated(), "bool", 16);
    place(layout().mutable_truncated(), "bool", 17);
    layout().set_action_size(8);
    layout().set_result_size(18);
    described.set_private_version(core::kPrivateVersion);
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }

  pb::Layout& layout() { return *opened.mutable_layout(); }
  VectorEnv open() const { return VectorEnv("127.0.0.1:" + std::to_string(port_), options); }

  Options options;
  pb::Server described;
  pb::Opened opened;
  std::vector<int> with_rows{0};
  std::string side;
  bool dies = false;

 private:
  grpc::Status Describe(grpc::ServerContext*, const pb::DescribeRequest*,
                        pb::Server* server) override {
    *server = described;
    return {};
  }

  grpc::Status Session(grpc::ServerContext*,
                       grpc::ServerReaderWriter<pb::Reply, pb::Request>* stream) override {
    for (pb::Request request; stream->Read(&request);) {
      if (dies && !request.has_open()) return {grpc::UNAVAILABLE, "gone"};
      pb::Reply reply;
      if (request.has_packets()) {
        reply.set_packets(packet(with_rows, {side}, std::string(18, '\0')));
      } else {
        *reply.mutable_opened() = opened;
      }
      stream->Write(reply);
    }
    return {};
  }

  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST_F(BadServer, WorksOverGrpcWhileItIsGood) {
  VectorEnv env = open();
  EXPECT_EQ(env.transport(), Transport::kGrpc);
  EXPECT_EQ(env.reset().observations[0], Value(Array::of<std::int64_t>({0})));
}

TEST_F(BadServer, AnOffsetPastTheFrameIsAnError) {
  for (const std::uint64_t offset : {11UL, 19UL, ~0UL - 3}) {
    layout().mutable_rewards()->set_offset(offset);
    EXPECT_THROW(open(), ProtocolError);
  }
}

TEST_F(BadServer, ASlotUnlikeItsSpaceIsAnError) {
  layout().mutable_observations(0)->add_shape(1);
  EXPECT_THROW(open(), ProtocolError);
  layout().clear_observations();
  EXPECT_THROW(open(), ProtocolError);
}

TEST_F(BadServer, AHugeFrameIsNotAllocated) {
  layout().set_result_size(1UL << 50);
  EXPECT_THROW(open(), ProtocolError);
}

TEST_F(BadServer, AnotherNumberOfEnvironmentsIsAnError) {
  opened.mutable_workers(0)->set_num_envs(2);
  EXPECT_THROW(open(), ProtocolError);
}

TEST_F(BadServer, RowsOfAWorkerThatDoesNotExistEndTheSession) {
  with_rows = {1};
  VectorEnv env = open();
  EXPECT_THROW(env.reset(), ProtocolError);
  EXPECT_THROW(env.reset(), ProtocolError);
}

TEST_F(BadServer, ASideMessageThatDoesNotFitIsAnError) {
  for (const Value& wrong :
       {Value(Value::Map{{"infos", Value::List{}}}),
        Value(Value::Map{{"finals", Value::Map{{0, 1}}}}),
        Value(Value::Map{{"table", Value::List{Value::List{"a"}, "\x03", "short"}}})}) {
    side = pack(wrong);
    EXPECT_THROW(open().reset(), ProtocolError);
  }
}

TEST_F(BadServer, OneThatDiesIsUnavailableFromThenOn) {
  dies = true;
  VectorEnv env = open();
  EXPECT_THROW(env.reset(), ServerUnavailableError);
  EXPECT_THROW(env.reset(), ServerUnavailableError);
  EXPECT_NO_THROW(env.close());
}

TEST_F(BadServer, OneOfAnotherReleaseIsRefusedWithBothNamed) {
  described.set_release("0.1.0");
  described.clear_private_version();
  const auto error = caught<RefusedError>([&] { open(); });
  EXPECT_TRUE(says(error, "it has envserver 0.1.0") &&
              says(error, "this has " AGENTCLIENT_VERSION));
}

TEST_F(BadServer, AnotherAnswerThanASnapshotIsAnError) {
  EXPECT_THROW(std::ignore = open().snapshot(), ProtocolError);
}

// Its ticket names a port on which somebody else listens, as through a tunnel.
class StrangeStepPort : public BadServer {
 protected:
  StrangeStepPort() : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    check_call(bind(listener_, any, size) == 0 && listen(listener_, 8) == 0 &&
                   getsockname(listener_, any, &size) == 0,
               "listen");
    pb::StepTicket& ticket = *opened.mutable_step_ticket();
    ticket.set_port(ntohs(address.sin_port));
    ticket.set_name(std::string(32, 'n'));
    ticket.set_proof(std::string(32, 'p'));
    ticket.set_key(std::string(32, 'k'));
    options.on_notice = [this](const std::string& each) { news.push_back(each); };
  }

  // Answers one connection with a guess at the proof. Returns all that it is sent.
  std::future<std::string> guess() const {
    return std::async(std::launch::async, [this] {
      const Descriptor client(accept(listener_, nullptr, nullptr));
      send(client, std::string(32, '?').data(), 32, MSG_NOSIGNAL);
      std::string heard(100, '\0');
      heard.resize(recv(client, heard.data(), heard.size(), MSG_WAITALL));
      return heard;
    });
  }

  std::vector<std::string> news;

 private:
  Descriptor listener_;
};

TEST_F(StrangeStepPort, IsNeverSentTheKey) {
  options.transport = Transport::kTcp;
  std::future<std::string> heard = guess();
  EXPECT_TRUE(says(caught<RefusedError>([&] { open(); }), "not this session's server"));
  EXPECT_EQ(heard.get(), opened.step_ticket().name());
}

TEST_F(StrangeStepPort, ThatIsSilentLeadsToGrpcWithOneNotice) {
  for (int time = 0; time < 2; ++time) {
    VectorEnv env = open();
    EXPECT_EQ(env.transport(), Transport::kGrpc);
    EXPECT_EQ(env.reset().rewards.size(), 1U);
  }
  ASSERT_EQ(news.size(), 1U);
  EXPECT_NE(news[0].find("cannot be used (timed out)"), std::string::npos) << news[0];
}

TEST_F(BadServer, TcpIsRefusedWhereThereIsNoStepPort) {
  options.transport = Transport::kTcp;
  EXPECT_TRUE(says(caught<RefusedError>([&] { open(); }), "it has no step port"));
}

}  // namespace
}  // namespace agentclient

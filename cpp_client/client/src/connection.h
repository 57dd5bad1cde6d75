// A gRPC channel to one server, with its credentials, and its errors in plain words.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "agentclient/vector_env.h"
#include "envserver.grpc.pb.h"
#include "layout.h"

namespace agentclient {

class Connection {
 public:
  Connection(std::string address, const Options& options);

  pb::Server describe();
  pb::Server describe(grpc::ClientContext& context);
  void authorize(grpc::ClientContext& context) const;
  [[noreturn]] void fail(const grpc::Status& status, bool connected) const;

  const std::string address;
  std::unique_ptr<pb::EnvServer::Stub> stub;

 private:
  std::string token_;
  bool tls_;
  double timeout_;
};

// Throws RefusedError, whose message begins with `where`, if it is not HOST:PORT.
std::string host_of(const std::string& address, const std::string& where = {});

// Throws the RemoteError that a Failure stands for.
[[noreturn]] void throw_failure(const pb::Failure& failure);

}  // namespace agentclient

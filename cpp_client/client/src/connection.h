// A gRPC channel to one server, with its credentials, and its errors in plain words.
#pragma once

#include <grpcpp/grpcpp.h>

#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "agentclient/vector_env.h"
#include "envserver.grpc.pb.h"
#include "layout.h"

namespace agentclient {

// The contents of the files that a Tls names.
struct Pems {
  std::string ca, cert, key;
};

class Connection {
 public:
  Connection(std::string address, const Options& options);

  pb::Server describe();
  pb::Server describe(grpc::ClientContext& context);
  // It never throws: a server that is out of reach ends its snapshots with their session.
  void release(const pb::Snapshot& snapshot) const;
  void authorize(grpc::ClientContext& context) const;
  // The RemoteError that a failed call stands for.
  std::exception_ptr explain(const grpc::Status& status, bool connected) const;

  const std::string address;
  std::optional<Pems> pems;
  std::unique_ptr<pb::EnvServer::Stub> stub;

 private:
  void prepare_brief_call(grpc::ClientContext& context) const;

  std::string token_;
  double timeout_;
};

std::string without_alias(const std::string& address);

// An @FILE or @DIR has named this address. If ENVSERVER_ADDRESS is that entry, it gets the token.
void note_listing(const std::string& entry, const std::string& address);

// Throws a RemoteError unless this process may open as many files as a session needs.
void require_spare_descriptors();

// Throws RefusedError, whose message begins with `where`, if it is not HOST:PORT.
std::string host_of(const std::string& address, const std::string& where = {});

template <class Error>
Error at_step(Error error, std::optional<int> step) {
  error.step = step;
  return error;
}

// Throws the RemoteError that a Failure stands for.
[[noreturn]] void throw_failure(const pb::Failure& failure);

}  // namespace agentclient

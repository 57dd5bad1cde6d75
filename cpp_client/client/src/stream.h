// A session's gRPC stream, driven by the caller's thread alone.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "connection.h"
#include "link.h"

namespace agentclient {

class Stream {
 public:
  explicit Stream(Connection& connection);
  // Gives the server a moment to free the session, so that the next one finds room.
  ~Stream();

  // Sends any request but commands, and waits for its answer.
  pb::Reply ask(const pb::Request& request, Deadline deadline);

  // A link over this stream. What it posts is sent by `flush`, or by its own `wait`.
  std::unique_ptr<Link> link(std::uint32_t worker, const Layout& layout);
  void flush(bool first_ready);
  // Handles what has arrived, and waits until the deadline if nothing has.
  void receive(Deadline deadline);

  std::size_t max_message = 0;

 private:
  friend class StreamLink;
  enum class Pending : std::uintptr_t { kWrite = 1, kRead, kStatus };

  void write(const pb::Request& request);
  // Handles one event. False if there was none before the deadline.
  bool pump(Deadline deadline);
  template <class Condition>
  void pump_until(Condition done, Deadline deadline);
  void* begin(Pending operation);

  Connection& connection_;
  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<pb::Request, pb::Reply>> call_;
  int pending_ = 0;
  bool writing_ = false, ended_ = false;
  grpc::Status status_;
  pb::Reply incoming_;
  std::vector<pb::Command> posted_;
  std::deque<pb::Reply> answers_;
  std::map<std::uint32_t, pb::Result> results_;
};

}  // namespace agentclient

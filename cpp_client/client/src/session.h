// A session with one server: opening it, and reaching its workers by the best transport.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "connection.h"
#include "link.h"
#include "stream.h"

namespace agentclient {

struct Worker {
  std::uint32_t index = 0;
  int first_env = 0, num_envs = 0;
  std::optional<Layout> layout;
  std::unique_ptr<Link> link;
  std::optional<pb::Failure> death;
  Deadline deadline;
};

// Anything that the server sends which does not fit is a std::invalid_argument here.
class Session {
 public:
  Session(const std::string& address, const Options& options);

  // Throws RefusedError if the command is past the server's limit.
  void check_size(const Worker& worker, const pb::Command& command) const;
  void post(Worker& worker, const pb::Command& command);
  void flush(bool first_ready) { stream_->flush(first_ready); }
  // Waits for the result, and throws if it is a failure.
  pb::Result finish(Worker& worker);
  // Waits until one of the workers may be ready, or until the deadline.
  void wait_any(const std::vector<Worker*>& busy, Deadline deadline);
  void restart(Worker& worker);

  Environment environment;
  Transport transport;
  std::vector<Worker> workers;

 private:
  pb::Reply ask(const pb::Request& request);
  void connect(Worker& worker, const pb::Worker& offer);

  double timeout_;
  std::size_t cores_ = 0;
  Connection connection_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace agentclient

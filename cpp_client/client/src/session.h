// A session with one server: opening it, and reaching its workers by the best transport.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "connection.h"
#include "link.h"
#include "stream.h"

namespace agentclient {

class Session;

// What a worker fails with once it has a place on another server, until it is briefed.
class MovedError : public ServerUnavailableError {
 public:
  using ServerUnavailableError::ServerUnavailableError;
};

struct Worker {
  std::shared_ptr<Session> session;  // Which ends with its last worker.
  std::uint32_t index = 0;           // In that session.
  int first_env = 0, num_envs = 0;
  std::optional<Layout> layout;
  std::unique_ptr<Link> link;
  std::optional<pb::Failure> death;
  std::optional<std::string> moved;  // Why.
  Deadline deadline;

  // Whether `finish` would not have to wait.
  bool is_due() const { return death || moved || link->ready() || deadline <= Clock::now(); }
};

// Anything that the server sends which does not fit is a std::invalid_argument here.
class Session {
 public:
  static std::vector<Worker> open(const std::string& address, const Options& options,
                                  const pb::Vector& vector);
  Session(const std::string& address, const Options& options);

  const std::string& address() const { return connection_.address; }

  // Throws RefusedError if the command is past the server's limit.
  void check_size(const Worker& worker, const pb::Command& command) const;
  void post(Worker& worker, const pb::Command& command);
  void flush(bool first_ready) { stream_->flush(first_ready); }
  // Waits for the result, and throws if it is a failure.
  pb::Result finish(Worker& worker);
  void receive(Deadline deadline) { stream_->receive(deadline); }
  void restart(Worker& worker);

  Environment environment;
  Transport transport;

 private:
  pb::Reply ask(const pb::Request& request);
  void connect_all(std::vector<Worker>& workers, const pb::Opened& opened);
  void connect(Worker& worker, const pb::Worker& offer);

  double timeout_;
  std::size_t cores_ = 0;
  bool may_spin_ = false;
  Connection connection_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace agentclient

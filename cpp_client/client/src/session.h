// A session with one server: opening it, and reaching its workers by the best transport.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "connection.h"
#include "link.h"
#include "stream.h"

namespace agentclient {

class Session;

// What a worker fails with once it has a place on another server, until it has recovered.
class MovedError : public ServerUnavailableError {
 public:
  using ServerUnavailableError::ServerUnavailableError;
};

struct Worker {
  std::shared_ptr<Session> session;  // Which ends with its last worker.
  std::uint32_t index = 0;           // In that session.
  int first_env = 0, num_envs = 0;
  std::size_t action_size = 0;  // Its share of the action frame.
  std::optional<pb::Failure> death;
  std::optional<std::string> moved;  // Why.
  std::string salvaged;  // The tape that came with its last failure, until somebody takes it.
  std::optional<std::uint64_t> refused_at;  // The serial that came with a refusal, likewise.

  // Its link must be flushed after this.
  void post(core::Turn turn, std::string_view message) const;
  // Whether `finish` would not have to wait.
  bool is_due() const;
  // Waits for a side message, a command's values or a tape. A failure is thrown.
  std::string finish(const Warn& warn = {});
  std::string run(const google::protobuf::MessageLite& message, core::Turn turn = core::kCommand);
};

// Anything that the server sends which does not fit is a std::invalid_argument here.
class Session {
 public:
  static std::vector<Worker> open(const std::string& address, const Options& options,
                                  const pb::Vector& vector);
  Session(const std::string& address, const Options& options);

  const std::string& address() const { return connection_.address; }
  Transport transport() const;
  Link& link() const { return *link_; }

  const Layout& layout() const { return *layout_; }

  // Throws RefusedError if a request of this size is past the server's limit.
  void check_size(std::size_t size) const;
  // Has the server end a worker that did not answer, and say why it did not.
  pb::Failure stop(const Worker& worker);
  // The new process takes the old one's place in the link.
  void restart(Worker& worker);
  // `workers` are all of the session's, and they must be idle.
  pb::Snapshot take_snapshot(std::span<const Worker> workers);
  void restore(const pb::Snapshot& snapshot, std::span<Worker> workers);
  // Any thread may, at any time.
  void release_snapshot(const pb::Snapshot& snapshot) const { connection_.release(snapshot); }
  // A closed environment may have left work to a thread. The session's end then waits for that.
  void allow_for_last_work() { stream_->wait_at_end(timeout_); }

  Environment environment;
  int first_env = 0, num_envs = 0;
  std::vector<int> worker_sizes;
  std::string fallback;  // Why it uses gRPC although the server offered tcp, if it does.

 private:
  pb::Reply ask(pb::Request request);
  void connect(const pb::Opened& opened, Transport wanted);
  void move_to_socket(const pb::StepTicket& ticket, bool required);

  double timeout_;  // 0 is no limit.
  std::size_t max_message_ = 0;
  bool has_shared_memory_ = false;
  std::unique_ptr<Layout> layout_;
  Connection connection_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Link> link_;
};

}  // namespace agentclient

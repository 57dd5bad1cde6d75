// A session's requests and packets. Packets take the step socket, for as long as there is one.
#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "grpc_call.h"
#include "step_socket.h"
#include "values.h"

namespace agentclient {

// Only `ask` throws the stream's `error`. What does not fit is a std::invalid_argument anywhere.
class Stream {
 public:
  Stream(Connection& connection, double timeout, Warn on_notice)
      : connection_(connection),
        timeout_(timeout),
        on_notice_(std::move(on_notice)),
        call_(connection) {}

  pb::Reply ask(pb::Request request, Deadline deadline);
  void move_to(std::unique_ptr<TcpConnection> connection);
  bool is_on_socket() const { return socket_ && !leaving_; }

  void send(Packet packet);
  // Reads until `done`, or until there is an `error`, which a deadline that passes leads to.
  void wait_for(const std::function<bool()>& done, Deadline deadline);
  void wait_at_end(double seconds) { call_.wait_at_end(seconds); }
  // As a Link's.
  pollfd before_poll() const;
  void after_poll(const pollfd& polled);

  std::exception_ptr error;
  Packets* packets = nullptr;  // For a session that the server relays.

 private:
  void send_over_grpc(const Packet& packet);
  void finish_sending();
  // Each of these handles one event, and is false if there was none before the deadline.
  bool pump(Deadline deadline);
  bool pump_grpc(Deadline deadline);
  bool serve_socket(const pollfd& polled);
  bool last_chance();
  void leave_broken_socket();
  void send_lost_packets(std::uint64_t arrived);

  Connection& connection_;
  double timeout_;
  Warn on_notice_;
  bool is_asking_ = false;
  std::optional<pb::Reply> answer_;
  GrpcCall call_;
  std::unique_ptr<StepSocket> socket_;
  bool leaving_ = false;  // The socket has broken, and the server has yet to say what it received.
  Deadline next_grpc_check_, resent_deadline_;
};

}  // namespace agentclient

#include "stream.h"

namespace agentclient {
namespace {

using namespace std::chrono_literals;

// The server enforces a session's timeout on what it relays. These two are for its verdict to
// arrive. They count from when we see that the deadline has passed, as we may have been suspended.
constexpr auto kGrace = 2s, kLastChance = 1s;
// A write is done when the kernel has it. Keepalive gives up a lost server long before this.
constexpr double kWriteSeconds = 300;
// On the socket, it is still gRPC's pings that tell of a frozen server.
constexpr auto kGrpcCheck = 100ms;
constexpr std::size_t kPieceBytes = 1 << 20;  // Of a packet, in one gRPC message.

}  // namespace

pb::Reply Stream::ask(pb::Request request, Deadline deadline) {
  call_.send(std::move(request));
  is_asking_ = true;
  wait_for([this] { return !is_asking_; }, deadline);
  std::optional<pb::Reply> answer = std::exchange(answer_, {});
  if (!answer) std::rethrow_exception(error);
  return std::move(*answer);
}

void Stream::move_to(std::unique_ptr<TcpConnection> connection) {
  pb::Request request;
  request.set_use_socket(true);
  call_.send(std::move(request));
  finish_sending();
  socket_ = std::make_unique<StepSocket>(std::move(connection), *packets);
}

void Stream::send(Packet packet) {
  if (error) return;
  socket_ ? socket_->send(std::move(packet)) : send_over_grpc(packet);
  finish_sending();
}

void Stream::send_over_grpc(const Packet& packet) {
  std::string bytes = packet.head;
  for (const auto& row : packet.rows)
    bytes.append(reinterpret_cast<const char*>(row.data()), row.size());
  for (std::size_t start = 0; start < bytes.size(); start += kPieceBytes) {
    pb::Request request;
    request.set_packets(bytes.substr(start, kPieceBytes));
    call_.send(std::move(request));
  }
}

// Nothing else would move a large message along while the caller computes.
void Stream::finish_sending() {
  leave_broken_socket();
  const auto is_sent = [this] {
    return !call_.is_sending() && !(socket_ && socket_->is_sending());
  };
  if (!is_sent()) wait_for(is_sent, deadline_in(kWriteSeconds));
}

void Stream::wait_for(const std::function<bool()>& done, Deadline deadline) {
  while (!done() && !error) {
    if (pump(std::max(deadline, resent_deadline_)) || pump(Clock::now() + kGrace) || last_chance())
      continue;
    call_.cancel();
    error = std::make_exception_ptr(
        ServerUnavailableError("the server at " + connection_.address + " has stopped answering"));
  }
}

// Perhaps only the step port is cut off, and the timeout is too short for the socket to notice.
bool Stream::last_chance() {
  const Deadline deadline = Clock::now() + kLastChance;
  if (!is_on_socket()) return pump(deadline);
  socket_->close("it fell silent");
  leave_broken_socket();
  while (leaving_ && !error && pump(deadline)) {
  }
  return !leaving_ || error;
}

pollfd Stream::before_poll() const {
  return is_on_socket() ? socket_->awaited_events() : pollfd{-1, 0, 0};
}

void Stream::after_poll(const pollfd& polled) {
  if (is_on_socket() && !error) serve_socket(polled);
  while (!is_on_socket() && !error && pump_grpc(Deadline())) {
  }
}

// gRPC has no descriptor to sleep on beside the socket, so we sleep on the one that is to answer.
bool Stream::pump(Deadline deadline) {
  if (!is_on_socket()) return pump_grpc(deadline);
  do {
    if (is_asking_ && pump_grpc(std::min(deadline, Clock::now() + 1ms))) return true;
    pollfd polled = socket_->awaited_events();
    poll_until({&polled, 1},
               is_asking_ ? Deadline() : std::min(deadline, Clock::now() + kGrpcCheck));
    if (serve_socket(polled)) return true;
  } while (Clock::now() < deadline);
  return false;
}

bool Stream::pump_grpc(Deadline deadline) {
  if (!call_.pump(deadline)) return false;
  if (call_.status && !error) error = connection_.explain(*call_.status, true);
  std::optional<pb::Reply> reply = std::exchange(call_.reply, {});
  if (!reply) return true;
  if (reply->has_packets() && packets && !socket_) {
    packets->feed(std::as_bytes(std::span(reply->packets())));
  } else if (reply->has_left_socket() && leaving_) {
    send_lost_packets(reply->left_socket());
  } else if (std::exchange(is_asking_, false)) {
    answer_ = std::move(reply);
  } else {
    throw std::invalid_argument("an answer has come that nobody asked for");
  }
  return true;
}

bool Stream::serve_socket(const pollfd& polled) {
  if (polled.revents & ~POLLOUT) socket_->drain();
  if (polled.revents) socket_->send_more();
  leave_broken_socket();
  const Deadline now = Clock::now();
  if (now < next_grpc_check_) return polled.revents != 0;
  next_grpc_check_ = now + kGrpcCheck;
  return pump_grpc(Deadline()) || polled.revents != 0;
}

// The session goes on over gRPC, if that still works. Each end sends again what the other has
// missed. Until the server has said what that is, the broken socket only remembers new packets.
void Stream::leave_broken_socket() {
  if (!is_on_socket() || socket_->broken.empty()) return;
  leaving_ = true;
  pb::Request request;
  request.set_leave_socket(packets->count);
  call_.send(std::move(request));
}

void Stream::send_lost_packets(std::uint64_t arrived) {
  leaving_ = false;
  const std::unique_ptr<StepSocket> socket = std::move(socket_);
  for (const Packet& packet : socket->lost(arrived)) send_over_grpc(packet);
  resent_deadline_ = deadline_in(timeout_);  // Their workers have not begun yet.
  if (on_notice_) {
    on_notice_("using gRPC with " + connection_.address + ": its step socket broke (" +
               socket->broken + ")");
  }
}

}  // namespace agentclient

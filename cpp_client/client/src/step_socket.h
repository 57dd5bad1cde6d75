// A session's packets on one TCP connection. It mirrors envserver/wire/sockets/step_socket.py.
#pragma once

#include <deque>
#include <memory>

#include "packets.h"
#include "tcp.h"

namespace agentclient {

// Nothing here waits. A broken connection throws nothing: it sets `broken`.
//
// It remembers its last packets, which the session then sends again over gRPC. No more can have
// been lost than there are workers, and their rows have not changed, as nobody has answered.
class StepSocket {
 public:
  StepSocket(std::unique_ptr<TcpConnection> connection, Packets& packets)
      : connection_(std::move(connection)), packets_(packets) {}

  // Begins to send. Call `send_more` for as long as it `is_sending`.
  void send(Packet packet);
  void send_more();
  bool is_sending() const { return connection_ && !unsent_.empty(); }
  // Reads what has arrived.
  void drain();
  pollfd awaited_events() const;

  void close(const std::string& why);
  // The packets that the server lacks, given how many it has.
  std::vector<Packet> lost(std::uint64_t arrived) const;

  std::string broken;  // Why.

 private:
  static constexpr std::size_t kBufferBytes = 65536;  // Below this, a copy beats a system call.

  std::unique_ptr<TcpConnection> connection_;
  Packets& packets_;
  std::deque<Packet> sent_;
  std::uint64_t sent_count_ = 0;
  std::deque<std::span<const std::byte>> unsent_;
  std::vector<std::byte> buffer_{kBufferBytes};
};

}  // namespace agentclient

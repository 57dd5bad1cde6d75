// A connection to a server's step port. It mirrors agentclient/transport/tcp.py.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "connection.h"
#include "deadline.h"
#include "descriptor.h"

namespace agentclient {

// Every failure is a std::runtime_error that says why.
class TcpConnection {
 public:
  // Trades the ticket for a connection. No one exchange takes longer than `patience` seconds.
  static std::unique_ptr<TcpConnection> redeem(const pb::StepTicket& ticket,
                                               const Connection& server, double patience);
  explicit TcpConnection(Descriptor socket) : socket_(std::move(socket)) {}
  TcpConnection(const TcpConnection&) = delete;

  // Neither waits. Each returns how many bytes it has moved, which may be none.
  std::size_t send(std::span<const std::byte> bytes);
  std::size_t receive(std::span<std::byte> space);
  // Whether TLS holds bytes that have arrived, of which a poll would not tell.
  bool has_pending() const { return tls_ && SSL_has_pending(tls_.get()); }
  int descriptor() const { return socket_; }

 private:
  void start_tls(const std::string& host, const Pems& pems, Deadline deadline);
  std::size_t tls_count(int result);
  std::string exchange(const std::string& message, std::size_t answer_size, Deadline deadline);

  Descriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

}  // namespace agentclient

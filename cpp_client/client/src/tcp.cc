#include "tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include <climits>

#include "tls.h"

namespace agentclient {
namespace {

constexpr std::size_t kSecretBytes = 32;
// A socket that is silent for so long is given up, and the session goes on over gRPC if it can.
constexpr int kSilentSeconds = 10;

[[noreturn]] void throw_code(int code) {
  throw std::runtime_error(std::generic_category().message(code));
}

void await_events(int socket, short events, Deadline deadline) {
  for (pollfd polled{socket, events, 0}; !poll_until({&polled, 1}, deadline);) {
    if (Clock::now() >= deadline) throw std::runtime_error("timed out");
  }
}

Descriptor connect_to(const addrinfo& address, Deadline deadline) {
  Descriptor connected(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connected < 0) throw_code(errno);
  if (connect(connected, address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)
    throw_code(errno);
  await_events(connected, POLLOUT, deadline);
  int code = 0;
  socklen_t size = sizeof code;
  if (getsockopt(connected, SOL_SOCKET, SO_ERROR, &code, &size) != 0) code = errno;
  if (code != 0) throw_code(code);
  const auto set = [&](int level, int option, int value) {
    if (setsockopt(connected, level, option, &value, sizeof value) != 0) throw_code(errno);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kSilentSeconds / 2);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * kSilentSeconds);
  return connected;
}

Descriptor connect_to(const std::string& host, std::uint32_t port, double patience) {
  addrinfo hints{}, *found = nullptr;
  hints.ai_socktype = SOCK_STREAM;
  if (const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    throw std::runtime_error(gai_strerror(code));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  int count = 0;
  for (const addrinfo* each = found; each; each = each->ai_next) ++count;
  for (const addrinfo* each = found;; each = each->ai_next) {
    try {
      return connect_to(*each, deadline_in(patience / count));
    } catch (const std::runtime_error&) {
      if (!each->ai_next) throw;
    }
  }
}

std::size_t plain_count(ssize_t result) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) throw_code(errno);
  return std::max<ssize_t>(result, 0);
}

int as_int(std::size_t size) { return static_cast<int>(std::min<std::size_t>(size, INT_MAX)); }

}  // namespace

std::unique_ptr<TcpConnection> TcpConnection::redeem(const pb::StepTicket& ticket,
                                                     const Connection& server, double patience) {
  if (ticket.port() == 0 || ticket.port() > 65535) throw std::runtime_error("it has no step port");
  std::string host = host_of(server.address);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  try {
    auto connection = std::make_unique<TcpConnection>(connect_to(host, ticket.port(), patience));
    if (server.pems) connection->start_tls(host, *server.pems, deadline_in(patience));
    // Through a tunnel the same port number may be a stranger's, who must not get the key.
    const auto proof = connection->exchange(ticket.name(), kSecretBytes, deadline_in(patience));
    if (ticket.proof().size() != kSecretBytes ||
        CRYPTO_memcmp(proof.data(), ticket.proof().data(), kSecretBytes) != 0)
      throw std::runtime_error("what answers there is not this session's server");
    if (connection->exchange(ticket.key(), 1, deadline_in(patience)) != "!")
      throw std::runtime_error("the ticket was refused");
    return connection;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("its step port " + std::to_string(ticket.port()) +
                             " cannot be used (" + error.what() + ")");
  }
}

void TcpConnection::start_tls(const std::string& host, const Pems& pems, Deadline deadline) {
  tls_.reset(new_tls(socket_, host, pems));
  while (true) {
    ERR_clear_error();
    if (tls_count(SSL_connect(tls_.get())) > 0) return;
    await_events(socket_, SSL_want_write(tls_.get()) ? POLLOUT : POLLIN, deadline);
  }
}

std::string TcpConnection::exchange(const std::string& message, std::size_t answer_size,
                                    Deadline deadline) {
  for (auto left = std::as_bytes(std::span(message)); !left.empty();) {
    await_events(socket_, POLLOUT, deadline);
    left = left.subspan(send(left));
  }
  std::string answer(answer_size, '\0');
  for (auto left = std::as_writable_bytes(std::span(answer)); !left.empty();) {
    const std::size_t count = receive(left);
    if (count == 0) await_events(socket_, POLLIN, deadline);
    left = left.subspan(count);
  }
  return answer;
}

std::size_t TcpConnection::send(std::span<const std::byte> bytes) {
  if (!tls_) return plain_count(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
  ERR_clear_error();
  return tls_count(SSL_write(tls_.get(), bytes.data(), as_int(bytes.size())));
}

std::size_t TcpConnection::receive(std::span<std::byte> space) {
  if (tls_) {
    ERR_clear_error();
    return tls_count(SSL_read(tls_.get(), space.data(), as_int(space.size())));
  }
  const ssize_t result = recv(socket_, space.data(), space.size(), 0);
  if (result == 0) throw std::runtime_error("it was closed");
  return plain_count(result);
}

std::size_t TcpConnection::tls_count(int result) {
  if (result > 0) return result;
  const int code = SSL_get_error(tls_.get(), result);
  if (code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE) return 0;
  if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK)
    throw std::runtime_error(std::string("TLS: ") + X509_verify_cert_error_string(verdict));
  throw std::runtime_error(code == SSL_ERROR_SSL ? tls_error() : "it was closed");
}

}  // namespace agentclient

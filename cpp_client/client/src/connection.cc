#include "connection.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>

#include "packing.h"

namespace agentclient {
namespace {

constexpr double kConnectSeconds = 20;

std::string read_pem(const std::string& path) {
  if (path.empty()) return {};
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  if (text.str().find("-----BEGIN") == std::string::npos) {
    throw RefusedError("cannot read " + path + " as a PEM file");
  }
  return text.str();
}

std::string read_token(std::string token) {
  if (const char* variable = std::getenv("ENVSERVER_TOKEN"); token.empty() && variable)
    token = variable;
  std::string word, more;
  std::istringstream(token) >> word >> more;
  // gRPC aborts the process on metadata that is not printable ASCII.
  if (!more.empty() || !std::ranges::all_of(word, [](char c) { return c > ' ' && c <= '~'; })) {
    throw RefusedError("a token is one line of ASCII characters, without spaces");
  }
  return word;
}

bool is_loopback(const std::string& address) {
  const std::string host = host_of(address);
  return host.starts_with("127.") || host == "localhost" || host == "[::1]";
}

}  // namespace

std::string host_of(const std::string& address, const std::string& where) {
  const std::size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon), port = address.substr(colon + 1);
  if (colon == std::string::npos || host.empty() || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos ||
      std::ranges::any_of(host, [](char c) { return c <= ' ' || c > '~' || c == '/'; })) {
    throw RefusedError(where + "an address is HOST:PORT, such as 127.0.0.1:50051, but got " +
                       printable(address));
  }
  return host;
}

Connection::Connection(std::string address, const Options& options)
    : address(std::move(address)),
      token_(read_token(options.token)),
      tls_(options.tls.has_value()),
      timeout_(options.timeout > 0 ? std::min(options.timeout, kConnectSeconds) : kConnectSeconds) {
  // agentclient/connection.py gives the reasons for these.
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(std::numeric_limits<int>::max());
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 64 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, !is_loopback(this->address));
  auto credentials = grpc::InsecureChannelCredentials();
  if (const auto& tls = options.tls) {
    if (tls->cert.empty() != tls->key.empty())
      throw RefusedError("a client certificate needs both its cert and its key");
    credentials =
        grpc::SslCredentials({read_pem(tls->ca), read_pem(tls->key), read_pem(tls->cert)});
  }
  stub = pb::EnvServer::NewStub(
      grpc::CreateCustomChannel("dns:///" + this->address, credentials, arguments));
}

void Connection::authorize(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
}

pb::Server Connection::describe() {
  grpc::ClientContext context;
  return describe(context);
}

pb::Server Connection::describe(grpc::ClientContext& context) {
  authorize(context);
  context.set_deadline(std::chrono::system_clock::now() +
                       std::chrono::milliseconds(static_cast<int>(1000 * timeout_)));
  pb::Server server;
  if (const grpc::Status status = stub->Describe(&context, {}, &server); !status.ok())
    fail(status, false);
  return server;
}

void Connection::fail(const grpc::Status& status, bool connected) const {
  const std::string server = "the server at " + address,
                    details = printable(status.error_message());
  switch (status.error_code()) {
    case grpc::UNAUTHENTICATED:
      throw AccessDeniedError(server + " denied access: " + details);
    case grpc::INVALID_ARGUMENT:
    case grpc::NOT_FOUND:
    case grpc::RESOURCE_EXHAUSTED:
    case grpc::FAILED_PRECONDITION:
      throw RefusedError(server + " refused: " + details);
    default:
      break;
  }
  if (connected)
    throw ServerUnavailableError("lost " + server + ": it stopped or was cut off (" + details +
                                 ")");
  if (details.find("refused") != std::string::npos) {
    throw ServerUnavailableError("no server at " + address + " (connection refused)");
  }
  throw ServerUnavailableError("cannot connect to " + address + " (" + details + "). " +
                               (tls_ ? "Are the certificates trusted and current at both ends?"
                                     : "Does the server use TLS?"));
}

void throw_failure(const pb::Failure& failure) {
  const std::string cause = printable(failure.message());
  if (failure.kind() == pb::Failure::REFUSED) throw RefusedError(cause);
  const auto kind = failure.kind() == pb::Failure::CRASHED     ? EnvError::Kind::kCrashed
                    : failure.kind() == pb::Failure::TIMED_OUT ? EnvError::Kind::kTimedOut
                                                               : EnvError::Kind::kRaised;
  const auto index =
      failure.has_env_index() ? std::optional(static_cast<int>(failure.env_index())) : std::nullopt;
  throw EnvError(kind, cause, index, printable(failure.traceback(), true));
}

}  // namespace agentclient

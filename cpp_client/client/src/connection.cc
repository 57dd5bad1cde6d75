#include "connection.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <mutex>
#include <set>
#include <sstream>

#include "descriptor.h"
#include "values.h"

namespace agentclient {
namespace {

constexpr double kConnectSeconds = 20;
constexpr std::size_t kSpareDescriptors = 12;  // For gRPC's own, a socket or two, and a link.
constexpr auto kOutOfFiles = "this process has too many open files (see ulimit -n)";

std::string read_pem(const std::string& path) {
  if (path.empty()) return {};
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  if (text.str().find("-----BEGIN") == std::string::npos) {
    throw RefusedError("cannot read " + path + " as a PEM file");
  }
  return text.str();
}

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

struct Listings {
  std::mutex mutex;
  std::set<std::pair<std::string, std::string>> all;
};

Listings& listings() {
  static Listings known;
  return known;
}

// ENVSERVER_TOKEN belongs to ENVSERVER_ADDRESS, where that is set.
std::string default_token(const std::string& address) {
  const std::string home = variable_or_empty("ENVSERVER_ADDRESS");
  const std::lock_guard lock(listings().mutex);
  const bool is_home = home.empty() || without_alias(home) == without_alias(address) ||
                       listings().all.contains({home, address});
  return is_home ? variable_or_empty("ENVSERVER_TOKEN") : "";
}

std::string read_token(const std::string& token) {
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

std::string without_alias(const std::string& address) {
  return address.starts_with("localhost:") ? "127.0.0.1" + address.substr(address.find(':'))
                                           : address;
}

void note_listing(const std::string& entry, const std::string& address) {
  const std::lock_guard lock(listings().mutex);
  listings().all.emplace(entry, address);
}

// We ask ahead, because gRPC aborts the process if it cannot open what it needs to start.
void require_spare_descriptors() {
  static std::mutex mutex;  // Or sessions that open at once would take each other's spares.
  const std::lock_guard lock(mutex);
  std::vector<Descriptor> spares;
  while (spares.size() < kSpareDescriptors) {
    const int number = eventfd(0, EFD_CLOEXEC);
    if (number < 0 && (errno == EMFILE || errno == ENFILE)) throw RemoteError(kOutOfFiles);
    spares.emplace_back(number);
  }
}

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
      token_(read_token(options.token.empty() ? default_token(this->address) : options.token)),
      timeout_(options.timeout > 0 ? std::min(options.timeout, kConnectSeconds) : kConnectSeconds) {
  require_spare_descriptors();
  // agentclient/transport/connection.py gives the reasons for these.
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
    pems = {read_pem(tls->ca), read_pem(tls->cert), read_pem(tls->key)};
    credentials = grpc::SslCredentials({pems->ca, pems->key, pems->cert});
  }
  stub = pb::EnvServer::NewStub(
      grpc::CreateCustomChannel("dns:///" + this->address, credentials, arguments));
}

void Connection::authorize(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
}

void Connection::prepare_brief_call(grpc::ClientContext& context) const {
  authorize(context);
  context.set_deadline(std::chrono::system_clock::now() +
                       std::chrono::milliseconds(static_cast<int>(1000 * timeout_)));
}

pb::Server Connection::describe() {
  grpc::ClientContext context;
  return describe(context);
}

pb::Server Connection::describe(grpc::ClientContext& context) {
  prepare_brief_call(context);
  pb::Server server;
  if (const grpc::Status status = stub->Describe(&context, {}, &server); !status.ok())
    std::rethrow_exception(explain(status, false));
  return server;
}

void Connection::release(const pb::Snapshot& snapshot) const {
  grpc::ClientContext context;
  prepare_brief_call(context);
  pb::Released released;
  stub->ReleaseSnapshot(&context, snapshot, &released).IgnoreError();
}

std::exception_ptr Connection::explain(const grpc::Status& status, bool connected) const {
  const std::string server = "the server at " + address,
                    details = printable(status.error_message());
  switch (status.error_code()) {
    case grpc::UNAUTHENTICATED:
      return std::make_exception_ptr(AccessDeniedError(server + " denied access: " + details));
    case grpc::INVALID_ARGUMENT:
    case grpc::NOT_FOUND:
    case grpc::RESOURCE_EXHAUSTED:
    case grpc::FAILED_PRECONDITION:
      return std::make_exception_ptr(RefusedError(server + " refused: " + details));
    default:
      break;
  }
  if (connected)
    return std::make_exception_ptr(
        ServerUnavailableError("lost " + server + ": it stopped or was cut off (" + details + ")"));
  if (details.find("Too many open files") != std::string::npos)
    return std::make_exception_ptr(RemoteError(kOutOfFiles));
  if (details.find("refused") != std::string::npos) {
    return std::make_exception_ptr(
        ServerUnavailableError("no server at " + address + " (connection refused)"));
  }
  return std::make_exception_ptr(
      ServerUnavailableError("cannot connect to " + address + " (" + details + "). " +
                             (pems ? "Are the certificates trusted and current at both ends?"
                                   : "Does the server use TLS?")));
}

void throw_failure(const pb::Failure& failure) {
  const std::string cause = printable(failure.message());
  const auto step = failure.has_step() ? std::optional(int(failure.step())) : std::nullopt;
  if (failure.kind() == pb::Failure::REFUSED) throw at_step(RefusedError(cause), step);
  // With a traceback, it is a property that has raised an AttributeError of its own.
  if (failure.kind() == pb::Failure::NO_ATTRIBUTE && failure.traceback().empty())
    throw NoAttributeError(cause);
  const auto kind = failure.kind() == pb::Failure::CRASHED     ? EnvError::Kind::kCrashed
                    : failure.kind() == pb::Failure::TIMED_OUT ? EnvError::Kind::kTimedOut
                                                               : EnvError::Kind::kRaised;
  const auto index =
      failure.has_env_index() ? std::optional(static_cast<int>(failure.env_index())) : std::nullopt;
  EnvError error(kind, cause, index, printable(failure.traceback(), true));
  error.signal = static_cast<int>(failure.signal()), error.recording = failure.recording();
  throw at_step(error, step);
}

}  // namespace agentclient

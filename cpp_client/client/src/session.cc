#include "session.h"

#include <algorithm>
#include <limits>

#include "relayed_link.h"
#include "shared_link.h"

namespace agentclient {
namespace {

constexpr std::uint32_t kProtocolVersion = 1;
constexpr double kStartSeconds = 310;  // The server gives a worker's Python 300 s to start.
constexpr double kStopSeconds = 10;
constexpr double kFallbackSeconds = 0.8;

void require_alive(const Worker& worker) {
  if (worker.moved) throw MovedError(*worker.moved);
  if (worker.death) throw_failure(*worker.death);
}

}  // namespace

void Worker::post(core::Turn turn, std::string_view message) const {
  if (!death && !moved) session->link().post(index, turn, message);
}

bool Worker::is_due() const { return death || moved || session->link().is_due(index); }

std::string Worker::finish(const Warn& warn) {
  require_alive(*this);
  session->link().wait(index);
  auto [kind, message] = session->link().take(index);
  if (kind == core::Answer::kMessage) return std::move(message);
  pb::Result result;
  if (kind == core::Answer::kMissing) {
    *result.mutable_failure() = session->stop(*this);
  } else if (!result.ParseFromString(message)) {
    throw std::invalid_argument("a result is not protobuf");
  }
  if (result.has_failure()) {
    const pb::Failure& failure = result.failure();
    salvaged = std::move(*result.mutable_failure()->mutable_tape());
    if (failure.kind() == pb::Failure::CRASHED || failure.kind() == pb::Failure::TIMED_OUT)
      death = failure;
    if (failure.kind() == pb::Failure::REFUSED && failure.has_serial())
      refused_at = failure.serial();
    throw_failure(failure);
  }
  for (const std::string& warning : result.warnings()) {
    if (warn) warn(printable(warning));
  }
  return result.frame().side();
}

std::string Worker::run(const google::protobuf::MessageLite& message, core::Turn turn) {
  post(turn, message.SerializeAsString());
  session->link().flush(false);
  return finish();
}

Session::Session(const std::string& address, const Options& options)
    : timeout_(options.timeout), connection_(address, options) {
  // This also tells a server that is absent from one that is slow.
  const pb::Server server = connection_.describe();
  if (server.private_version() != core::kPrivateVersion) {
    throw RefusedError(
        "the server at " + address + " is of another release than this client: " +
        "it has envserver " + printable(server.release().substr(0, 50)) + " with step format " +
        std::to_string(server.private_version()) + ", and this has " AGENTCLIENT_VERSION " with " +
        std::to_string(core::kPrivateVersion) + ". Install the same release at both ends");
  }
  if (server.debug()) timeout_ = 0;  // Its workers may wait at a breakpoint.
  stream_ = std::make_unique<Stream>(connection_, timeout_, options.on_notice);
}

std::vector<Worker> Session::open(const std::string& address, const Options& options,
                                  const pb::Vector& vector) {
  const auto session = std::make_shared<Session>(address, options);
  pb::Request request;
  pb::Open& open = *request.mutable_open();
  open.set_protocol_version(kProtocolVersion);
  open.set_own_client(true);
  open.set_env(options.env);
  open.set_render_mode(options.render_mode);
  open.set_timeout_seconds(options.timeout);
  *open.mutable_vector() = vector;
  open.mutable_vector()->set_autoreset(static_cast<pb::Vector::Autoreset>(options.autoreset));

  const pb::Opened opened = session->ask(request).opened();
  session->environment = read_environment(opened.environment());
  session->max_message_ =
      std::min<std::size_t>(opened.max_message_bytes(), std::numeric_limits<int>::max());
  std::vector<Worker> workers;
  std::int64_t next_env = vector.first_env();
  for (const pb::Worker& described : opened.workers()) {
    if (described.first_env() != next_env || described.num_envs() == 0)
      throw std::invalid_argument("its workers' environments are not consecutive");
    next_env += described.num_envs();
    Worker& worker = workers.emplace_back();
    worker.session = session;
    worker.index = workers.size() - 1;
    worker.first_env = static_cast<int>(described.first_env());
    worker.num_envs = session->worker_sizes.emplace_back(static_cast<int>(described.num_envs()));
    worker.action_size = described.layout().action_size();
  }
  const std::vector<int> asked(vector.worker_sizes().begin(), vector.worker_sizes().end());
  if (next_env - vector.first_env() != vector.num_envs() ||
      !(asked.empty() || asked == session->worker_sizes))
    throw std::invalid_argument("it opened another number of environments than was asked for");
  session->first_env = static_cast<int>(vector.first_env());
  session->num_envs = static_cast<int>(vector.num_envs());
  session->connect(opened, options.transport);
  return workers;
}

// By the quickest transport that works, among those asked for.
void Session::connect(const pb::Opened& opened, Transport wanted) {
  layout_ = std::make_unique<Layout>(opened.layout(), environment, num_envs,
                                     worker_sizes.size() * max_message_);
  const bool any = wanted == Transport::kAuto || wanted == Transport::kMixed;
  try {
    if (any || wanted == Transport::kShm) link_ = attach(opened, *layout_, timeout_, max_message_);
  } catch (const std::runtime_error& error) {
    if (!any) throw RefusedError("no shared memory with " + address() + ": " + error.what());
  }
  has_shared_memory_ = link_ != nullptr;
  if (has_shared_memory_) return;
  link_ = std::make_unique<RelayedLink>(*stream_, *layout_, worker_sizes, timeout_, max_message_);
  if (wanted == Transport::kTcp || (any && opened.has_step_ticket()))
    move_to_socket(opened.step_ticket(), !any);
}

void Session::move_to_socket(const pb::StepTicket& ticket, bool required) {
  try {
    const double patience = required ? kStopSeconds : kFallbackSeconds;
    stream_->move_to(TcpConnection::redeem(ticket, connection_, patience));
  } catch (const std::runtime_error& error) {
    if (required) throw RefusedError("no tcp with " + address() + ": " + error.what());
    fallback = "using gRPC with " + address() + ", which is slower than tcp: " + error.what();
  }
}

Transport Session::transport() const {
  if (has_shared_memory_) return Transport::kShm;
  return stream_->is_on_socket() ? Transport::kTcp : Transport::kGrpc;
}

pb::Reply Session::ask(pb::Request request) {
  pb::Reply reply =
      stream_->ask(std::move(request), deadline_in(timeout_ > 0 ? kStartSeconds + timeout_ : 0));
  if (reply.has_failure()) throw_failure(reply.failure());
  return reply;
}

void Session::check_size(std::size_t size) const {
  if (size > max_message_) {
    throw RefusedError("a request of " + std::to_string(size) +
                       " bytes is past the server's limit of " + std::to_string(max_message_) +
                       "; raise its --max-message-mb");
  }
}

pb::Failure Session::stop(const Worker& worker) {
  pb::Request request;
  request.set_stop_worker(worker.index);
  return stream_->ask(request, deadline_in(kStopSeconds)).failure();
}

void Session::restart(Worker& worker) {
  pb::Request request;
  request.set_restart_worker(worker.index);
  worker.death.emplace().set_kind(pb::Failure::CRASHED);  // Until its successor is in reach.
  worker.death->set_message("a failed worker could not be replaced");
  if (!ask(request).has_restarted()) throw std::invalid_argument("it has not restarted a worker");
  worker.death.reset();
}

pb::Snapshot Session::take_snapshot(std::span<const Worker> workers) {
  std::ranges::for_each(workers, require_alive);
  pb::Request request;
  request.mutable_take_snapshot();
  const pb::Reply reply = ask(request);
  if (!reply.has_snapshot()) throw std::invalid_argument("it has not taken a snapshot");
  return reply.snapshot();
}

void Session::restore(const pb::Snapshot& snapshot, std::span<Worker> workers) {
  pb::Request request;
  *request.mutable_restore() = snapshot;
  if (ask(request).restored().pids_size() != std::ssize(workers))
    throw std::invalid_argument("it restored another number of workers than the session has");
  for (Worker& worker : workers) worker.death.reset();
}

}  // namespace agentclient

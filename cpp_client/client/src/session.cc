#include "session.h"

#include <algorithm>
#include <limits>

namespace agentclient {
namespace {

constexpr std::uint32_t kProtocolVersion = 1;
constexpr double kStartSeconds = 310;  // The server gives a worker's Python 300 s to start.
constexpr double kStopSeconds = 10;

}  // namespace

Session::Session(const std::string& address, const Options& options)
    : transport(options.transport), timeout_(options.timeout), connection_(address, options) {
  // This also tells a server that is absent from one that is slow.
  cores_ = connection_.describe().cpus();
  stream_ = std::make_unique<Stream>(connection_);
}

std::vector<Worker> Session::open(const std::string& address, const Options& options,
                                  const pb::Vector& vector) {
  const auto session = std::make_shared<Session>(address, options);
  pb::Request request;
  pb::Open& open = *request.mutable_open();
  open.set_protocol_version(kProtocolVersion);
  open.set_env(options.env);
  open.set_render_mode(options.render_mode);
  open.set_timeout_seconds(options.timeout);
  *open.mutable_vector() = vector;
  open.mutable_vector()->set_autoreset(static_cast<pb::Vector::Autoreset>(options.autoreset));

  const pb::Opened opened = session->ask(request).opened();
  session->environment = read_environment(opened.environment());
  session->stream_->max_message =
      std::min<std::size_t>(opened.max_message_bytes(), std::numeric_limits<int>::max());
  std::vector<Worker> workers;
  std::int64_t next_env = vector.first_env();
  for (const pb::Worker& offer : opened.workers()) {
    if (offer.first_env() != next_env || offer.num_envs() == 0)
      throw std::invalid_argument("its workers' environments are not consecutive");
    next_env += offer.num_envs();
    Worker& worker = workers.emplace_back();
    worker.session = session;
    worker.index = workers.size() - 1;
    worker.first_env = static_cast<int>(offer.first_env());
    worker.num_envs = static_cast<int>(offer.num_envs());
  }
  const auto& sizes = vector.worker_sizes();
  const auto is_as_asked = [](std::int64_t size, const Worker& each) {
    return each.num_envs == size;
  };
  if (next_env - vector.first_env() != vector.num_envs() ||
      !(sizes.empty() ||
        std::equal(sizes.begin(), sizes.end(), workers.begin(), workers.end(), is_as_asked)))
    throw std::invalid_argument("it opened another number of environments than was asked for");
  session->connect_all(workers, opened);
  return workers;
}

void Session::connect_all(std::vector<Worker>& workers, const pb::Opened& opened) {
  may_spin_ = workers.size() < cores_;
  const Transport wanted = transport;
  const auto connect_by = [&](Transport chosen) {
    transport = chosen;
    for (Worker& worker : workers) connect(worker, opened.workers(static_cast<int>(worker.index)));
  };
  try {
    connect_by(wanted == Transport::kGrpc ? Transport::kGrpc : Transport::kShm);
  } catch (const std::runtime_error& error) {
    if (wanted == Transport::kShm)
      throw RefusedError("no shared memory with " + address() + ": " + error.what());
    connect_by(Transport::kGrpc);
  }
}

void Session::connect(Worker& worker, const pb::Worker& offer) {
  const Layout layout(offer.layout(), environment, worker.num_envs, stream_->max_message);
  worker.link = transport == Transport::kShm
                    ? attach(offer.ticket(), layout, stream_->max_message, may_spin_)
                    : stream_->link(worker.index, layout);
  worker.layout = layout;
  worker.death.reset();
}

pb::Reply Session::ask(const pb::Request& request) {
  pb::Reply reply = stream_->ask(request, deadline_in(timeout_ > 0 ? kStartSeconds + timeout_ : 0));
  if (reply.has_failure()) throw_failure(reply.failure());
  return reply;
}

void Session::check_size(const Worker& worker, const pb::Command& command) const {
  const std::size_t size = command.has_step()
                               ? command.step().side().size() + worker.layout->action_size
                               : command.ByteSizeLong();
  if (size > stream_->max_message) {
    throw RefusedError("a request of " + std::to_string(size) +
                       " bytes is past the server's limit of " +
                       std::to_string(stream_->max_message) + "; raise its --max-message-mb");
  }
}

void Session::post(Worker& worker, const pb::Command& command) {
  worker.deadline = deadline_in(timeout_);
  if (!worker.death && !worker.moved) worker.link->post(command);
}

pb::Result Session::finish(Worker& worker) {
  if (worker.moved) throw MovedError(*worker.moved);
  if (worker.death) throw_failure(*worker.death);
  worker.link->wait(worker.deadline);
  std::optional<pb::Result> result = worker.link->take();
  if (result && !result->has_failure()) return std::move(*result);
  pb::Request stop;
  stop.set_stop_worker(worker.index);
  const pb::Failure failure =
      result ? result->failure() : stream_->ask(stop, deadline_in(kStopSeconds)).failure();
  if (!result || failure.kind() == pb::Failure::CRASHED || failure.kind() == pb::Failure::TIMED_OUT)
    worker.death = failure;
  throw_failure(failure);
}

void Session::restart(Worker& worker) {
  pb::Request request;
  request.set_restart_worker(worker.index);
  worker.death.emplace().set_kind(pb::Failure::CRASHED);  // Until its successor is in reach.
  worker.death->set_message("a failed worker could not be replaced");
  const pb::Worker offer = ask(request).restarted();
  try {
    connect(worker, offer);
  } catch (const std::runtime_error& error) {
    throw EnvError(EnvError::Kind::kCrashed,
                   std::string("a new worker is out of reach: ") + error.what(), {}, "");
  }
}

}  // namespace agentclient

#include "shared_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

#include "cpus.h"
#include "descriptor.h"
#include "turns.h"

namespace agentclient {
namespace {

namespace core = envserver::link;

// The link's block, spill and pipe.
std::vector<Descriptor> redeem(const pb::Ticket& ticket) {
  if (ticket.door().empty()) throw std::runtime_error("the server has none to offer");
  if (ticket.link_version() != core::kVersion) {
    throw std::runtime_error("the server's link has version " +
                             std::to_string(ticket.link_version()) + " and this client's " +
                             std::to_string(core::kVersion));
  }
  const Descriptor server(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const timeval patience{10, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    check_call(setsockopt(server, SOL_SOCKET, option, &patience, sizeof patience) == 0, "socket");
  }
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length =
      ("envserver-" + ticket.door()).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  check_call(connect(server, reinterpret_cast<sockaddr*>(&address),
                     offsetof(sockaddr_un, sun_path) + 1 + length) == 0,
             "the server is on another host, or in another container");
  check_call(send(server, ticket.key().data(), ticket.key().size(), MSG_NOSIGNAL) >= 0, "send");

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  check_call(TEMP_FAILURE_RETRY(recvmsg(server, &message, MSG_CMSG_CLOEXEC)) >= 0, "recvmsg");
  std::vector<Descriptor> descriptors;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      descriptors.emplace_back(number);
    }
  }
  if (descriptors.size() != 3)
    throw std::runtime_error(
        "the server refused the ticket, or this process has too many open files");
  return descriptors;
}

// The block, mapped whole. It is sealed, or a server could shrink it and crash this process.
class Block {
 public:
  explicit Block(const Descriptor& file) {
    const int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
      throw std::runtime_error("the shared block is not sealed");
    struct stat status {};
    check_call(fstat(file, &status) == 0, "fstat");
    if (status.st_size == 0) throw std::invalid_argument("the shared block is empty");
    void* memory = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    check_call(memory != MAP_FAILED, "mmap");
    memory_ = {static_cast<std::byte*>(memory), static_cast<std::size_t>(status.st_size)};
  }
  Block(const Block&) = delete;
  ~Block() { munmap(memory_.data(), memory_.size()); }

  std::span<std::byte> part(std::size_t start, std::size_t size) const {
    if (start > memory_.size() || size > memory_.size() - start)
      throw std::invalid_argument("the shared block is smaller than its layout");
    return memory_.subspan(start, size);
  }

  Frames frames(std::size_t start, core::FrameSizes sizes) const {
    return {part(start, sizes.actions), part(start + sizes.results_offset(), sizes.results)};
  }

 private:
  std::span<std::byte> memory_;
};

core::FrameSizes sizes_of(const pb::Layout& layout) {
  return {layout.action_size(), layout.result_size()};
}

class SharedLink : public Link {
 public:
  SharedLink(std::vector<Descriptor> descriptors, const pb::Opened& opened, std::size_t max_message)
      : header_(opened.workers_size()),
        block_(descriptors[0]),
        spill_(std::move(descriptors[1])),
        pipe_(std::move(descriptors[2])),
        turns_(block_.part(0, header_.size).data(), opened.workers_size(), usable_cpus(), spill_,
               pipe_, max_message) {
    const core::FrameSizes session = sizes_of(opened.layout());
    session_frames = block_.frames(header_.size, session);
    std::size_t room = 0;
    for (const pb::Worker& each : opened.workers())
      room = std::max(room, sizes_of(each.layout()).room());
    for (const pb::Worker& each : opened.workers()) {
      const auto start = core::worker_frames_offset(header_, session, room, worker_frames.size());
      worker_frames.push_back(block_.frames(start, sizes_of(each.layout())));
    }
    sides.resize(worker_frames.size());
  }

  void post(std::uint32_t worker, const pb::Command& command) override {
    if (command.has_step()) return turns_.post(worker, core::kStep, command.step().side());
    turns_.post(worker, core::kCommand, command.SerializeAsString());
  }

  void flush(bool /*first_ready*/) override {}
  bool ready(std::uint32_t worker) const override { return turns_.ready(worker); }
  void wait(std::uint32_t worker, Deadline deadline) override { wait_for(worker, deadline); }

  std::optional<pb::Result> take(std::uint32_t worker) override {
    const core::Turn turn = turns_.turn(worker);
    if (turn & 1) return {};
    pb::Result result;
    if (turn != core::kResult) {
      result.mutable_frame()->set_side(turns_.take(worker));
    } else if (!result.ParseFromString(turns_.take(worker))) {
      throw std::invalid_argument("a result is not protobuf");
    }
    return result;
  }

  void post_lock_step() override { turns_.post_all(core::kLockStep); }

  bool collect_lock_step(Deadline deadline) override {
    wait_for(core::Turns::kAll, deadline);
    for (std::size_t worker = 0; worker < sides.size(); ++worker) {
      const std::optional<std::string_view> side = turns_.side(worker);
      if (!side) return false;
      sides[worker] = *side;  // A copy, which nobody can change while it is parsed.
    }
    return true;
  }

  pollfd before_poll() override {
    turns_.set_asleep(core::kUntilAny);
    return {pipe_, POLLIN, 0};
  }

  void after_poll(const pollfd& polled) override {
    turns_.set_asleep(core::kAwake);
    if (polled.revents) turns_.drain();
  }

 private:
  void wait_for(std::size_t worker, Deadline deadline) {
    if (turns_.spin(worker)) return;
    const double until =
        core::now() + std::chrono::duration<double>(deadline - Clock::now()).count();
    while (!turns_.sleep(worker, until) && core::now() < until) {
    }
  }

  core::Header header_;
  Block block_;
  Descriptor spill_, pipe_;
  core::Turns turns_;
};

}  // namespace

std::unique_ptr<Link> attach(const pb::Opened& opened, std::size_t max_message) {
  return std::make_unique<SharedLink>(redeem(opened.workers(0).ticket()), opened, max_message);
}

}  // namespace agentclient

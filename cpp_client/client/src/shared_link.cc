#include "shared_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <limits>

#include "cpus.h"
#include "descriptor.h"

namespace agentclient {
namespace {

// The link's block, spill and pipe.
std::vector<Descriptor> redeem(const pb::Ticket& ticket) {
  if (ticket.listener().empty()) throw std::runtime_error("the server has none to offer");
  const Descriptor server(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const timeval patience{10, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    check_call(setsockopt(server, SOL_SOCKET, option, &patience, sizeof patience) == 0, "socket");
  }
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length =
      ("envserver-" + ticket.listener()).copy(&address.sun_path[1], sizeof address.sun_path - 1);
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

 private:
  std::span<std::byte> memory_;
};

class SharedLink : public Link {
 public:
  SharedLink(std::vector<Descriptor> descriptors, std::size_t workers, const Layout& layout,
             double timeout, std::size_t max_message)
      : timeout_(timeout > 0 ? timeout : kNever),  // NOLINT(bugprone-narrowing-conversions)
        header_(workers),
        block_(descriptors[0]),
        spill_(std::move(descriptors[1])),
        pipe_(std::move(descriptors[2])),
        turns_(block_.part(0, header_.size).data(), workers, usable_cpus(), spill_, pipe_,
               max_message) {
    frames = {block_.part(header_.size, layout.action_size),
              block_.part(header_.size + core::aligned(layout.action_size), layout.result_size)};
  }

  void post(std::uint32_t worker, core::Turn turn, std::string_view message) override {
    turns_.post(worker, turn, message, core::now() + timeout_);
  }

  void flush(bool /*first_ready*/) override { turns_.wake_posted(); }
  bool is_due(std::uint32_t worker) const override { return turns_.are_due(worker); }

  void wait(std::ptrdiff_t which) override {
    if (turns_.are_due(which) || turns_.spin(which)) return;
    while (!turns_.are_due(which)) turns_.sleep(which, kNever);
  }

  core::Answer take(std::uint32_t worker) override {
    core::Answer answer{core::Answer::kMissing, {}};
    turns_.take(worker, [&](std::size_t, core::Answer taken) { answer = std::move(taken); });
    return answer;
  }

  pollfd before_poll() override {
    turns_.ready();
    return {pipe_, POLLIN, 0};
  }

  void after_poll(const pollfd& polled) override {
    if (polled.revents) turns_.drain();
  }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  double timeout_;
  core::Header header_;
  Block block_;
  Descriptor spill_, pipe_;
  core::Turns turns_;
};

}  // namespace

std::unique_ptr<Link> attach(const pb::Opened& opened, const Layout& layout, double timeout,
                             std::size_t max_message) {
  return std::make_unique<SharedLink>(redeem(opened.workers(0).ticket()), opened.workers_size(),
                                      layout, timeout, max_message);
}

}  // namespace agentclient

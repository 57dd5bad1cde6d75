#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <system_error>

#include "link.h"

namespace agentclient {
namespace {

using namespace std::chrono_literals;

// These and the logic below must match envserver/wire/link.py of the same version.
constexpr std::uint32_t kLinkVersion = 1;
constexpr std::uint64_t kWorkersTurn = 1, kProtobuf = 2;
constexpr std::size_t kTurn = 0, kDriverAsleep = 16, kWorkerAsleep = 32;
constexpr std::size_t kMessage = 512, kFrames = 65536;
constexpr Clock::duration kSpin = 1ms, kWaking = 10ms;

void check(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  operator int() const { return number_; }

  std::size_t file_size() const {
    struct stat status {};
    check(fstat(number_, &status) == 0, "fstat");
    return static_cast<std::size_t>(status.st_size);
  }

 private:
  int number_;
};

// The link's socket, block and spill.
std::vector<Descriptor> redeem(const pb::Ticket& ticket) {
  if (ticket.link_version() != kLinkVersion) {
    throw std::runtime_error("the server's link has version " +
                             std::to_string(ticket.link_version()) + " and this client's " +
                             std::to_string(kLinkVersion));
  }
  const Descriptor door(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const timeval patience{10, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    check(setsockopt(door, SOL_SOCKET, option, &patience, sizeof patience) == 0, "socket");
  }
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length =
      ("envserver-" + ticket.door()).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  check(connect(door, reinterpret_cast<sockaddr*>(&address),
                offsetof(sockaddr_un, sun_path) + 1 + length) == 0,
        "the server is on another host, or in another container");
  check(send(door, ticket.key().data(), ticket.key().size(), MSG_NOSIGNAL) >= 0, "send");

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  check(TEMP_FAILURE_RETRY(recvmsg(door, &message, MSG_CMSG_CLOEXEC)) >= 0, "recvmsg");
  std::vector<Descriptor> descriptors;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      descriptors.emplace_back(number);
    }
  }
  if (descriptors.size() != 3) throw std::runtime_error("the server refused the ticket");
  return descriptors;
}

class SharedLink : public Link {
 public:
  SharedLink(std::vector<Descriptor> descriptors, const Layout& layout, std::size_t max_message,
             bool may_spin)
      : bell_(std::move(descriptors[0])),
        spill_(std::move(descriptors[2])),
        max_message_(max_message),
        rest_until_(may_spin ? Deadline() : Deadline::max()) {
    const Descriptor& block = descriptors[1];
    const std::size_t results_at = kFrames + (layout.action_size + 127) / 128 * 128;
    const std::size_t size = results_at + layout.result_size;
    const int seals = fcntl(block, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || block.file_size() < size) {
      throw std::invalid_argument("the shared block is unsealed, or smaller than its layout");
    }
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, block, 0);
    check(memory != MAP_FAILED, "mmap");
    memory_ = {static_cast<std::byte*>(memory), size};
    actions = memory_.subspan(kFrames, layout.action_size);
    results = memory_.subspan(results_at, layout.result_size);
  }
  ~SharedLink() override { munmap(memory_.data(), memory_.size()); }

  void post(const pb::Command& command) override {
    const std::string message =
        command.has_step() ? command.step().side() : command.SerializeAsString();
    if (message.size() <= kFrames - kMessage) {
      std::memcpy(&memory_[kMessage], message.data(), message.size());
    } else {
      check(pwrite(spill_, message.data(), message.size(), 0) == std::ssize(message), "pwrite");
    }
    word(kTurn) = message.size() << 2 | (command.has_step() ? 0 : kProtobuf) | kWorkersTurn;
    // If it has died, waiting for it will tell.
    if (word(kWorkerAsleep)) send(bell_, "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  bool ready() override { return !(word(kTurn) & kWorkersTurn) || ended_; }

  void wait(Deadline deadline) override {
    const Deadline start = Clock::now();
    Deadline since = start;
    while (!ready() && start > rest_until_) {
      sched_yield();
      const Deadline now = Clock::now();
      if (const auto spun = now - since; spun > kSpin) {
        waste_ = std::min(waste_ + 1, 3.0);
        if (waste_ > 2) rest_until_ = now + 30 * std::min(spun, 5 * kSpin);
        break;
      }
      if (word(kWorkerAsleep) && now - start < kWaking) since = now;
      if (ready()) waste_ *= 0.95;
    }
    if (!ready()) sleep_on(std::array<Link*, 1>{this}, deadline);
  }

  std::optional<pb::Result> take() override {
    const std::uint64_t turn = word(kTurn);
    if (turn & kWorkersTurn) return {};
    const std::size_t size = turn >> 2;
    std::string message;
    if (size <= kFrames - kMessage) {
      message.assign(reinterpret_cast<const char*>(&memory_[kMessage]), size);
    } else if (size <= std::min(max_message_, spill_.file_size())) {
      message.resize(size);
      check(pread(spill_, message.data(), size, 0) == std::ssize(message), "pread");
    } else {
      throw std::invalid_argument("a message claims more bytes than it may or does have");
    }
    pb::Result result;
    if (!(turn & kProtobuf)) {
      result.mutable_frame()->set_side(std::move(message));
    } else if (!result.ParseFromString(message)) {
      throw std::invalid_argument("a result is not protobuf");
    }
    return result;
  }

  pollfd doze() {
    word(kDriverAsleep) = 1;
    return {bell_, POLLIN, 0};
  }

  void rouse(const pollfd& polled) {
    word(kDriverAsleep) = 0;
    if (polled.revents) {
      std::array<char, 256> rings{};
      const ssize_t count = recv(bell_, rings.data(), rings.size(), MSG_DONTWAIT);
      ended_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    }
  }

 private:
  std::atomic_ref<std::uint64_t> word(std::size_t index) const {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(memory_.data())[index]);
  }

  Descriptor bell_, spill_;
  std::size_t max_message_;
  std::span<std::byte> memory_;
  bool ended_ = false;
  double waste_ = 0;
  Deadline rest_until_;
};

}  // namespace

std::unique_ptr<Link> attach(const pb::Ticket& ticket, const Layout& layout,
                             std::size_t max_message, bool may_spin) {
  return std::make_unique<SharedLink>(redeem(ticket), layout, max_message, may_spin);
}

void sleep_on(std::span<Link* const> links, Deadline deadline) {
  const auto any_ready = [&] { return std::ranges::any_of(links, &Link::ready); };
  do {
    std::vector<pollfd> polled;
    for (Link* link : links) polled.push_back(static_cast<SharedLink*>(link)->doze());
    // Even with a result at hand we poll, which is how the death of another worker shows.
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    poll(polled.data(), polled.size(),
         any_ready() ? 0 : static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 60'000)));
    for (std::size_t i = 0; i < links.size(); ++i)
      static_cast<SharedLink*>(links[i])->rouse(polled[i]);
  } while (!any_ready() && Clock::now() < deadline);
}

}  // namespace agentclient

// Where the messages of turns wait: the twin of envserver/link/mailbox.py.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "block.h"

namespace envserver::link {

class Mailboxes {
 public:
  Mailboxes(char* memory, int spill, std::size_t max_message)
      : memory_(memory), spill_(spill), max_message_(max_message) {}

  void close() { spill_ = -1; }

  void write(std::size_t worker, std::string_view message) const {
    size(worker) = message.size();
    if (message.size() <= kInline) {
      std::memcpy(mailbox(worker) + sizeof(Size), message.data(), message.size());
      return;
    }
    for (off_t at = spill_offset(worker); !message.empty();) {
      const ssize_t count = pwrite(spill_, message.data(), message.size(), at);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw std::system_error(errno, std::generic_category(), "pwrite");
      message.remove_prefix(count);
      at += count;
    }
  }

  // A copy, which nobody can change while it is parsed. None if it claims bytes that it lacks.
  std::optional<std::string> read(std::size_t worker) const {
    const Size claimed = size(worker);
    if (claimed <= kInline) return std::string(mailbox(worker) + sizeof(Size), claimed);
    if (claimed > max_message_) return {};
    std::string message(claimed, '\0');
    if (pread(spill_, message.data(), claimed, spill_offset(worker)) != ssize_t(claimed)) return {};
    return message;
  }

  // Gives the memory of a spilled message back.
  void discard(std::size_t worker) const {
    if (size(worker) <= kInline) return;
    fallocate(spill_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, spill_offset(worker),
              kSpillBytes);
  }

 private:
  using Size = std::uint64_t;
  static constexpr std::size_t kInline = kMailboxBytes - sizeof(Size);

  char* mailbox(std::size_t worker) const { return memory_ + 2 * worker * kMailboxBytes; }
  volatile Size& size(std::size_t worker) const {
    return *reinterpret_cast<Size*>(mailbox(worker));
  }
  static off_t spill_offset(std::size_t worker) {
    return static_cast<off_t>(2 * worker * kSpillBytes);
  }

  char* memory_;
  int spill_;
  std::size_t max_message_;
};

}  // namespace envserver::link

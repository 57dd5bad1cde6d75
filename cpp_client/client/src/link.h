// The driver's end of a worker's link, over either transport.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "layout.h"

namespace agentclient {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// 0 seconds is never.
inline Deadline deadline_in(double seconds) {
  const std::chrono::duration<double> span(seconds > 0 ? std::min(seconds, 1e9) : 1e9);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

// One command at a time: `post` it, `wait`, and `take` its result.
class Link {
 public:
  virtual ~Link() = default;

  // A step's frame, and a result's, are `actions` and `results`, and not the message's `data`.
  virtual void post(const pb::Command& command) = 0;
  // Whether there is a result, or a death, to take.
  virtual bool ready() = 0;
  virtual void wait(Deadline deadline) = 0;
  // Empty if the worker has died or is late.
  virtual std::optional<pb::Result> take() = 0;

  std::span<std::byte> actions, results;
};

// The link of envserver/wire/link.py, which describes it. Throws std::system_error or
// std::runtime_error if this process cannot have it.
std::unique_ptr<Link> attach(const pb::Ticket& ticket, const Layout& layout,
                             std::size_t max_message, bool may_spin);

// Sleeps until one of these attached links is ready, or until the deadline.
void sleep_on(std::span<Link* const> links, Deadline deadline);

}  // namespace agentclient

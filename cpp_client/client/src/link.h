// The driver's end of a session's link, over any transport.
#pragma once

#include <optional>
#include <string_view>

#include "deadline.h"
#include "layout.h"
#include "turns.h"

namespace agentclient {

namespace core = envserver::link;

// A worker has one turn at a time: `post` it, `flush`, and `take` its answer.
class Link {
 public:
  virtual ~Link() = default;

  virtual void post(std::uint32_t worker, core::Turn turn, std::string_view message) = 0;
  // Without `first_ready`, a relay may hold the answers back until it has them all.
  virtual void flush(bool first_ready) = 0;
  // Whether the worker has answered, died or passed its deadline.
  virtual bool is_due(std::uint32_t worker) const = 0;
  // Until one worker is due, or core::kAll of those that are awaited, or core::kAny.
  virtual void wait(std::ptrdiff_t which) = 0;
  virtual core::Answer take(std::uint32_t worker) = 0;

  // These go round a poll of several links. A link without a descriptor gives -1.
  virtual pollfd before_poll() = 0;
  virtual void after_poll(const pollfd& polled) = 0;

  Frames frames;
};

}  // namespace agentclient

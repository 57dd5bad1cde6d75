// A session's link in shared memory, which envserver/link/ends.py describes.
#pragma once

#include <memory>

#include "link.h"

namespace agentclient {

// Trades the session's ticket for its link. Throws std::runtime_error if this process cannot have
// it.
std::unique_ptr<Link> attach(const pb::Opened& opened, const Layout& layout, double timeout,
                             std::size_t max_message);

}  // namespace agentclient

// A session's link in shared memory, which envserver/link/ends.py describes.
#pragma once

#include <memory>

#include "link.h"

namespace agentclient {

// Trades the session's ticket for its link. The workers' layouts must have been checked. Throws
// std::runtime_error if this process cannot have the link.
std::unique_ptr<Link> attach(const pb::Opened& opened, std::size_t max_message);

}  // namespace agentclient

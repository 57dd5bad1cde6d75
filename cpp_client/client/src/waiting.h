// Sleeping until any one of several workers is ready, whatever their transports.
#pragma once

#include <vector>

#include "session.h"

namespace agentclient {

// Takes in what has come, and may sleep until one of the workers is due. They are in order.
void wait_any(const std::vector<Worker*>& busy, bool may_sleep);

}  // namespace agentclient

// How many processors this process may use. It mirrors envserver/link/kernel/linux.py.
#pragma once

#include <cstdint>
#include <filesystem>

namespace agentclient {

// The processors that it may run on, or the smallest quota of its control groups.
std::int64_t usable_cpus(const std::filesystem::path& root = "/");

}  // namespace agentclient

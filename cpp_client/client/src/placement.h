// Which server is to hold which environments. It mirrors agentclient/servers/placement.py.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layout.h"

namespace agentclient {

struct Capacity {
  std::int64_t cpus = 1;
  std::int64_t room = 0;       // For more environments.
  std::int64_t held = 0;       // Of this vector's.
  bool lacks_workers = false;  // It has room for more, if they shared processes.
};

// `workers` is the number that was asked for, or 0.
bool has_a_process_each(const pb::Environment& environment, int workers);

// `each` is the size of the workers that are to come, if that is settled.
Capacity capacity_of(const pb::Server& server, const pb::Environment& environment,
                     std::int64_t each = 0);

// What a server that is absent is taken to be: the median of the others.
Capacity typical(std::vector<Capacity> capacities);

// How many groups of `size` environments each server gets, so that all cores are as busy.
std::vector<int> deal(int groups, std::int64_t size, const std::vector<Capacity>& capacities);

// Whether any vector could span both.
bool share_spaces(const pb::Server& one, const pb::Server& other);

// How it is made, apart from the place of its file.
std::string recipe(const pb::Environment& environment);

// An environment, and the server that offers it.
struct Offer {
  std::string address;
  pb::Environment environment;
};

// The server's environment of that name. Failing that its first, if it may `fall_back`. Throws
// RefusedError if there is none, or if its spaces are not those of `model`.
pb::Environment choose(const std::string& address, const pb::Server& server,
                       const std::string& name, bool fall_back, const Offer* model);

}  // namespace agentclient

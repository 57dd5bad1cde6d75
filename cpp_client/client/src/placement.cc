#include "placement.h"

#include <algorithm>

#include "values.h"

namespace agentclient {
namespace {

constexpr auto kSharingRemedies =
    ". Each environment gets a process of its own. If they can share one, pass `workers`, or "
    "declare metadata = {\"shareable\": True} on their class";

std::pair<std::string, std::string> spaces_of(const pb::Environment& environment) {
  return {environment.observation_space().SerializeAsString(),
          environment.action_space().SerializeAsString()};
}

}  // namespace

bool has_a_process_each(const pb::Environment& environment, int workers) {
  const pb::Source& source = environment.source();
  return source.isolate() || !(workers > 0 || environment.shareable() || source.native_vector());
}

Capacity capacity_of(const pb::Server& server, const pb::Environment& environment,
                     std::int64_t each) {
  const auto left = [](const pb::Usage& usage) {
    return std::int64_t{usage.limit()} - usage.used();
  };
  const std::int64_t envs = left(server.envs()), workers = left(server.workers());
  if (environment.source().isolate()) each = 1;
  const std::int64_t room = each > 0 ? std::min(envs, workers * each) : envs;
  return {std::max(server.cpus(), 1U), left(server.sessions()) > 0 && workers > 0 ? room : 0, 0,
          each == 1 && room < envs};
}

Capacity typical(std::vector<Capacity> capacities) {
  std::ranges::sort(capacities, {},
                    [](const Capacity& each) { return std::pair(each.cpus, each.room); });
  return capacities[capacities.size() / 2];
}

std::vector<int> deal(int groups, std::int64_t size, const std::vector<Capacity>& capacities) {
  std::vector<int> counts(capacities.size());
  for (int dealt = 0; dealt < groups; ++dealt) {
    int* best = nullptr;
    double least = 0;
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const auto [cpus, room, held, lacks_workers] = capacities[i];
      const std::int64_t more = (counts[i] + 1) * size;
      const double load = static_cast<double>(held + more) / static_cast<double>(cpus);
      if (more <= room && (!best || load < least))
        std::tie(best, least) = std::pair(&counts[i], load);
    }
    if (!best) {
      throw RefusedError(
          "there is no room for " + std::to_string(groups * size) +
          " environments within the servers' --max-envs, --max-workers and "
          "--max-sessions" +
          (std::ranges::any_of(capacities, &Capacity::lacks_workers) ? kSharingRemedies : ""));
    }
    ++*best;
  }
  return counts;
}

bool share_spaces(const pb::Server& one, const pb::Server& other) {
  return std::ranges::any_of(one.environments(), [&](const pb::Environment& ours) {
    return std::ranges::count(other.environments(), spaces_of(ours), spaces_of) > 0;
  });
}

std::string recipe(const pb::Environment& environment) {
  pb::Source source = environment.source();
  source.set_spec(environment.name());
  source.clear_isolate();
  return source.SerializeAsString();
}

pb::Environment choose(const std::string& address, const pb::Server& server,
                       const std::string& name, bool fall_back, const Offer* model) {
  const auto& offered = server.environments();
  const auto named = std::find_if(offered.begin(), offered.end(),
                                  [&](const pb::Environment& each) { return each.name() == name; });
  if (offered.empty()) throw RefusedError("the server at " + address + " offers nothing");
  const pb::Environment& theirs = named == offered.end() ? offered[0] : *named;
  const auto kind = [](const pb::Environment& each) {
    return std::pair(spaces_of(each), each.source().native_vector());
  };
  if (model && kind(theirs) != kind(model->environment)) {
    throw RefusedError(printable("a vector's servers must have the same spaces, but " +
                                 model->environment.name() + " at " + model->address +
                                 " differs from " + theirs.name() + " at " + address));
  }
  if (named == offered.end() && !fall_back)
    throw RefusedError("the server at " + address + " offers no environment " + printable(name));
  return theirs;
}

}  // namespace agentclient

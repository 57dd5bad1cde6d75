// Snapshots, and the driver's part in taking and restoring them.
#include "agentclient/snapshot.h"

#include <unistd.h>

#include "driver.h"

namespace agentclient {

struct Snapshot::Contents {
  struct Key {
    std::weak_ptr<Session> session;  // A snapshot does not keep its sessions open.
    pb::Snapshot secret;
  };

  Contents() = default;
  Contents(const Contents&) = delete;
  ~Contents() {
    if (owner != getpid()) return;  // In a forked child, it is still the parent's.
    for (const Key& key : keys) {
      if (const std::shared_ptr<Session> session = key.session.lock())
        session->release_snapshot(key.secret);
    }
  }

  void require_same_sessions(Fleet& fleet) const {
    auto key = keys.begin();
    fleet.for_each_session([&](Session& session, std::span<Worker> /*workers*/) {
      if (key == keys.end() || (key++)->session.lock().get() != &session) {
        throw RefusedError(
            "the snapshot is another session's, or was taken before environments moved to another "
            "server");
      }
    });
  }

  const pid_t owner = getpid();
  std::vector<Key> keys;  // In the fleet's order.
  std::vector<bool> needs_reset;
  Results::Memory results;
  Recovery::Memory recovery;
};

Snapshot::Snapshot() = default;
Snapshot::Snapshot(Snapshot&&) noexcept = default;
Snapshot& Snapshot::operator=(Snapshot&&) noexcept = default;
Snapshot::~Snapshot() = default;
void Snapshot::release() { contents_.reset(); }

Snapshot VectorEnv::Driver::snapshot() {
  if (count(State::kAwaited) + count(State::kArrived) > 0)
    throw RefusedError("some results have not been received; recv them before a snapshot");
  Snapshot snapshot;
  auto& contents = *(snapshot.contents_ = std::make_unique<Snapshot::Contents>());
  fleet.for_each_session([&](Session& session, std::span<Worker> workers) {
    contents.keys.push_back({workers[0].session, session.take_snapshot(workers)});
  });
  for (const State state : states_) contents.needs_reset.push_back(state == State::kNeedsReset);
  contents.results = results_.memory();
  contents.recovery = recovery.memory();
  return snapshot;
}

void VectorEnv::Driver::restore(const Snapshot& snapshot) {
  if (!snapshot.contents_) throw RefusedError("the snapshot has been released");
  const auto& contents = *snapshot.contents_;
  contents.require_same_sessions(fleet);
  try {
    finish(busy_workers());
  } catch (const RemoteError&) {  // The failure of a step under way is of no interest now.
  }
  std::ranges::replace(states_, State::kArrived, State::kNeedsReset);
  contents.require_same_sessions(fleet);  // That wait may have lost a server.
  auto key = contents.keys.begin();
  fleet.for_each_session([&](Session& session, std::span<Worker> workers) {
    session.restore((key++)->secret, workers);
    std::ranges::fill(states_, State::kNeedsReset);  // In case the next server fails.
  });
  for (const int env : all_envs_)
    states_[env] = contents.needs_reset[env] ? State::kNeedsReset : State::kIdle;
  results_.put_back(contents.results);
  recovery.put_back(contents.recovery);
}

}  // namespace agentclient

// A vector's sessions: one on each server, and more while a lost server's workers are elsewhere.
// It mirrors agentclient/servers/moving_fleet.py.
#pragma once

#include <future>
#include <set>
#include <span>
#include <vector>

#include "addresses.h"
#include "placement.h"
#include "session.h"

namespace agentclient {

class Fleet {
 public:
  // With `only`, there is one plain address. Nobody waits for that server, or stands in for it.
  Fleet(const std::vector<std::string>& entries, bool only, const Options& options);
  ~Fleet() { servers_.cancel(); }

  void flush(bool first_ready);
  // Moves the workers of a session that is lost. Throws if nobody takes them in time.
  void evacuate(const Worker& worker, const ServerUnavailableError& error);
  // Call often. It moves workers back to a server that has returned, and never waits for one.
  void move_back();
  Transport transport() const;
  // Gives `use` each session and its workers, which are always next to each other.
  template <class Use>
  void for_each_session(Use use) {
    for (std::span<Worker> rest = workers; !rest.empty();) {
      Session& session = *rest[0].session;
      use(session, rest.first(session.worker_sizes.size()));
      rest = rest.subspan(session.worker_sizes.size());
    }
  }
  std::size_t number_of(const Worker& worker) const { return &worker - workers.data(); }

  Environment environment;
  std::vector<Worker>
      workers;  // Each keeps its place and its environments. Its session may change.

 private:
  // The workers that belong on one server.
  struct Allotment {
    std::string address;
    std::span<Worker> workers;
    bool displaced = false;
    double patience = 1;  // In seconds. It grows, so that a server that flaps does less harm.
  };
  struct Wish {
    Answer at;
    pb::Vector vector;
  };
  struct Reopened {
    Allotment* allotment = nullptr;
    std::vector<Worker> workers;
  };

  void open(int tries = 3);
  std::vector<Worker> open_all(const std::vector<Wish>& wishes) const;
  pb::Environment environment_at(const Answer& answer) const;
  std::vector<Answer> listed() const;
  std::vector<Answer> fit(std::vector<Answer> answers) const;
  std::vector<Worker> open_elsewhere(const pb::Vector& wanted, std::vector<Answer> answers) const;
  void start_reopening();
  Reopened reopen(const std::vector<std::pair<Allotment*, Wish>>& displaced,
                  const std::set<std::string>& taken) const;
  void notice(const std::string& news) const;
  void notice_fallbacks() const;

  mutable ServerList servers_;
  bool only_;
  Options options_;
  Offer model_;
  std::vector<Allotment> allotments_;
  Deadline next_look_ = Deadline::max();
  Deadline give_up_at_ = Deadline::max();  // On finding a place for lost workers.
  std::future<Reopened> reopening_;        // Last, because its thread reads the members above.
};

}  // namespace agentclient

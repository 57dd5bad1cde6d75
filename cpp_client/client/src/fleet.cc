#include "fleet.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <thread>

namespace agentclient {
namespace {

using namespace std::chrono_literals;

constexpr double kLongestPatience = 60;

pb::Vector shape_of(std::span<const Worker> workers) {
  pb::Vector vector;
  vector.set_first_env(workers[0].first_env);
  for (const Worker& worker : workers) {
    vector.add_worker_sizes(worker.num_envs);
    vector.set_num_envs(vector.num_envs() + worker.num_envs);
  }
  return vector;
}

// A worker that has moved fails with MovedError, so that it recovers as after any restart.
void move_into(std::span<Worker> workers, std::vector<Worker> stand_ins, const std::string& cause) {
  for (std::size_t i = 0; i < workers.size(); ++i) {
    std::swap(workers[i], stand_ins[i]);
    workers[i].moved = cause;
  }
}

}  // namespace

Fleet::Fleet(const std::vector<std::string>& entries, bool only, const Options& options)
    : servers_(entries, options), only_(only), options_(options) {
  if (options_.num_envs < 1 || options_.workers < 0 || !(options_.timeout >= 0))
    throw RefusedError("num_envs must be at least 1, and workers and timeout at least 0");
  if (only_) {
    pb::Vector all;
    all.set_num_envs(options_.num_envs);
    all.set_workers(options_.workers);
    workers = Session::open(entries[0], options_, all);
  } else {
    open();
  }
  environment = workers[0].session->environment;
  notice_fallbacks();
}

void Fleet::open(int tries) {
  const std::vector<Answer> answers = servers_.gather();
  const Answer& first = *std::ranges::find(answers, nullptr, &Answer::error);
  model_ = {first.address,
            choose(first.address, *first.server, options_.env, options_.env.empty(), nullptr)};
  if (model_.environment.source().native_vector() && answers.size() > 1)
    throw RefusedError("a native vector is one object, and cannot span several servers");
  std::vector<Answer> answered;
  std::vector<Capacity> capacities;
  bool is_isolated = false;
  for (const Answer& answer : answers) {
    if (!answer.server) {
      if (!options_.restart_on_failure) std::rethrow_exception(answer.error);
      notice("going on without one server for now: " + what(answer.error));
      continue;
    }
    const pb::Environment theirs = environment_at(answer);
    if (recipe(theirs) != recipe(model_.environment))
      notice("the environments at " + first.address + " and " + answer.address +
             " differ in name or options");
    const bool each = has_a_process_each(theirs, options_.workers);
    is_isolated |= each;
    answered.push_back({answer.address, answer.announced, {}, {}});
    capacities.push_back(capacity_of(*answer.server, theirs, each ? 1 : 0));
  }
  const Capacity absent = typical(capacities);
  for (int i = 0; i < std::ssize(answers); ++i) {
    if (!answers[i].server) capacities.insert(capacities.begin() + i, absent);
  }

  const std::vector<int> counts = deal(options_.num_envs, 1, capacities);
  std::vector<Wish> wishes, present;
  for (int i = 0, next = 0; i < std::ssize(counts); next += counts[i++]) {
    if (counts[i] == 0) continue;
    pb::Vector& vector = wishes.emplace_back(Wish{answers[i], {}}).vector;
    vector.set_first_env(next);
    vector.set_num_envs(counts[i]);
    const std::int64_t wanted = is_isolated            ? counts[i]
                                : options_.workers > 0 ? options_.workers
                                                       : capacities[i].cpus;
    if (answers[i].server) {
      vector.set_workers(options_.workers);
      present.push_back(wishes.back());
      continue;
    }
    for (std::int64_t part = 0, parts = std::min<std::int64_t>(wanted, counts[i]); part < parts;
         ++part)
      vector.add_worker_sizes(counts[i] * (part + 1) / parts - counts[i] * part / parts);
  }
  try {
    workers = open_all(present);
  } catch (const ServerUnavailableError&) {  // It has gone since it answered.
    if (!options_.restart_on_failure || tries == 1) throw;
    return open(tries - 1);
  }
  for (const Wish& wish : wishes) {
    if (wish.at.error)
      std::ranges::move(open_elsewhere(wish.vector, answered), std::back_inserter(workers));
  }
  std::ranges::sort(workers, {}, &Worker::first_env);
  for (auto begin = workers.begin(); const auto& [at, vector] : wishes) {
    const int last = static_cast<int>(vector.first_env() + vector.num_envs() - 1);
    const auto end = std::ranges::upper_bound(workers, last, {}, &Worker::first_env);
    allotments_.push_back({at.address, {std::exchange(begin, end), end}, !at.server});
    if (!at.server) next_look_ = Clock::now();
  }
}

// A session on each of these servers, all started at once, or none.
std::vector<Worker> Fleet::open_all(const std::vector<Wish>& wishes) const {
  std::vector<std::future<std::vector<Worker>>> openings;
  for (const Wish& wish : wishes) {
    Options options = options_;
    options.env = environment_at(wish.at).name();
    openings.push_back(
        std::async(std::launch::async, Session::open, wish.at.address, options, wish.vector));
  }
  std::vector<Worker> opened;
  for (auto& opening : openings) std::ranges::move(opening.get(), std::back_inserter(opened));
  return opened;
}

pb::Environment Fleet::environment_at(const Answer& answer) const {
  return choose(answer.address, *answer.server, model_.environment.name(), options_.env.empty(),
                &model_);
}

// The servers that are known now. A file that has gone bad is no reason to fail.
std::vector<Answer> Fleet::listed() const {
  try {
    return servers_.read(true);
  } catch (const RefusedError&) {
    return {};
  }
}

// Those that answer, and offer our environment.
std::vector<Answer> Fleet::fit(std::vector<Answer> answers) const {
  servers_.survey(answers, 1);
  std::erase_if(answers, [&](const Answer& answer) {
    try {
      if (answer.server) environment_at(answer);
      return !answer.server;
    } catch (const RefusedError&) {
      return true;
    }
  });
  return answers;
}

// Workers of the wanted sizes, spread over whichever of the servers answer.
std::vector<Worker> Fleet::open_elsewhere(const pb::Vector& wanted,
                                          std::vector<Answer> answers) const {
  answers = fit(std::move(answers));
  if (answers.empty()) throw RefusedError("no other server answers");
  const auto& sizes = wanted.worker_sizes();
  const std::int64_t largest = *std::max_element(sizes.begin(), sizes.end());
  std::vector<Capacity> capacities;
  for (const Answer& answer : answers) {
    Capacity& capacity =
        capacities.emplace_back(capacity_of(*answer.server, environment_at(answer), largest));
    for (const Worker& worker : workers)
      capacity.held += worker.session->address() == answer.address ? worker.num_envs : 0;
  }
  const std::vector<int> counts = deal(sizes.size(), largest, capacities);
  std::vector<Wish> wishes;
  std::uint32_t next = wanted.first_env();
  for (int i = 0, taken = 0; i < std::ssize(counts); ++i) {
    if (counts[i] == 0) continue;
    pb::Vector& vector = wishes.emplace_back(Wish{answers[i], {}}).vector;
    vector.set_first_env(next);
    while (vector.worker_sizes_size() < counts[i]) {
      vector.add_worker_sizes(sizes[taken]);
      next += sizes[taken++];
    }
    vector.set_num_envs(next - vector.first_env());
  }
  return open_all(wishes);
}

void Fleet::evacuate(const Worker& worker, const ServerUnavailableError& error) {
  if (only_) throw error;
  const std::shared_ptr<Session> lost = worker.session;
  const std::span stranded(std::ranges::find(workers, lost, &Worker::session),
                           std::ranges::count(workers, lost, &Worker::session));
  notice(std::string(error.what()) + "; moving its environments");
  give_up_at_ = std::min(give_up_at_, deadline_in(options_.timeout));
  const auto known = [&] {
    std::vector<Answer> all = listed();
    for (const Worker& each : workers) {
      if (std::ranges::count(all, each.session->address(), &Answer::address) == 0)
        all.push_back({each.session->address(), false, {}, {}});
    }
    return all;
  };
  std::vector<Answer> others = known();
  std::erase_if(others, [&](const Answer& each) { return each.address == lost->address(); });
  for (;; others = known()) {
    try {
      move_into(stranded, open_elsewhere(shape_of(stranded), others), error.what());
      break;
    } catch (const RemoteError& why_not) {
      if (Clock::now() > give_up_at_)
        throw ServerUnavailableError(
            error.what() + ("; its environments have no place: " + std::string(why_not.what())));
    }
    std::this_thread::sleep_for(1s);
  }
  give_up_at_ = Deadline::max();
  notice_fallbacks();
  Allotment& allotment = *std::ranges::find_if(
      allotments_, [&](const Allotment& each) { return &each.workers.back() >= &worker; });
  if (!std::exchange(allotment.displaced, true)) {
    next_look_ = std::min(next_look_, deadline_in(allotment.patience));
    allotment.patience = std::min(2 * allotment.patience, kLongestPatience);
  }
}

void Fleet::move_back() {
  if (!reopening_.valid()) {
    if (next_look_ != Deadline::max() && Clock::now() >= next_look_) start_reopening();
  } else if (reopening_.wait_for(0s) == std::future_status::ready) {
    auto [allotment, stand_ins] = reopening_.get();
    next_look_ = Clock::now() + (allotment ? 0s : 1s);
    if (!allotment) return;
    allotment->address = stand_ins[0].session->address();
    allotment->displaced = false;
    notice("using the server at " + allotment->address + " again");
    move_into(allotment->workers, std::move(stand_ins),
              "moved to the server at " + allotment->address);
    notice_fallbacks();
  }
}

// Its own server will do for an allotment, and so will one that has come in its place.
void Fleet::start_reopening() {
  std::set<std::string> taken;
  for (const Allotment& allotment : allotments_) taken.insert(allotment.address);
  std::vector<std::pair<Allotment*, Wish>> displaced;
  for (Allotment& allotment : allotments_) {
    const std::string& host = allotment.workers[0].session->address();
    const auto is_there = [&](const Worker& each) { return each.session->address() == host; };
    if (std::ranges::all_of(allotment.workers, is_there) &&
        (host == allotment.address || taken.insert(host).second)) {
      allotment.address = host;  // It has that server to itself.
      allotment.displaced = false;
    }
    if (allotment.displaced)
      displaced.emplace_back(&allotment,
                             Wish{{allotment.address, false, {}, {}}, shape_of(allotment.workers)});
  }
  for (const Worker& worker : workers) taken.insert(worker.session->address());
  next_look_ = Deadline::max();
  if (!displaced.empty())
    reopening_ = std::async(std::launch::async, &Fleet::reopen, this, displaced, taken);
}

Fleet::Reopened Fleet::reopen(const std::vector<std::pair<Allotment*, Wish>>& displaced,
                              const std::set<std::string>& taken) const {
  std::vector<Answer> candidates;
  candidates.reserve(displaced.size());
  for (const auto& [allotment, wish] : displaced) candidates.push_back(wish.at);
  for (const Answer& each : listed()) {
    if (!taken.contains(each.address)) candidates.push_back(each);
  }
  candidates = fit(std::move(candidates));
  for (const auto& [allotment, wish] : displaced) {
    for (const Answer& answer : candidates) {
      try {
        if (answer.address == wish.at.address || !taken.contains(answer.address))
          return {allotment, open_all({{answer, wish.vector}})};
      } catch (const RemoteError&) {  // Perhaps next time.
      }
    }
  }
  return {};
}

void Fleet::notice(const std::string& news) const {
  if (options_.on_notice) options_.on_notice(news);
}

// Sessions open in threads of their own, so they leave this to the caller's. A program that opens
// one vector after another hears it once.
void Fleet::notice_fallbacks() const {
  static std::mutex mutex;
  static std::set<std::string> said;
  const auto is_new = [](const std::string& news) {
    const std::lock_guard lock(mutex);
    return said.insert(news).second;
  };
  for (const Worker& worker : workers) {
    const std::string& news = worker.session->fallback;
    if (options_.on_notice && !news.empty() && is_new(news)) notice(news);
  }
}

void Fleet::flush(bool first_ready) {
  for_each_session([&](Session& session, auto) { session.link().flush(first_ready); });
}

Transport Fleet::transport() const {
  const Transport first = workers[0].session->transport();
  const auto agrees = [&](const Worker& each) { return each.session->transport() == first; };
  return std::ranges::all_of(workers, agrees) ? first : Transport::kMixed;
}

}  // namespace agentclient

#include "waiting.h"

#include <algorithm>

namespace agentclient {

void wait_any(const std::vector<Worker*>& busy, bool may_sleep) {
  using namespace std::chrono_literals;
  std::vector<Link*> links;
  for (const Worker* worker : busy) {
    if (links.empty() || links.back() != &worker->session->link())
      links.push_back(&worker->session->link());
  }
  const auto is_done = [&] { return !may_sleep || std::ranges::any_of(busy, &Worker::is_due); };
  if (links.size() == 1 && !is_done()) return links[0]->wait(core::kAny);

  std::vector<pollfd> polled(links.size());
  do {
    Clock::duration nap = 100ms;  // In between, links look at their deadlines and gRPC calls.
    for (std::size_t i = 0; i < links.size(); ++i) {
      polled[i] = links[i]->before_poll();
      if (polled[i].fd < 0) nap = 50us;  // gRPC has no descriptor to sleep on beside others.
    }
    // Even with a result at hand we poll, which is how the death of another server shows.
    poll_until(polled, is_done() ? Deadline() : Clock::now() + nap);
    for (std::size_t i = 0; i < links.size(); ++i) links[i]->after_poll(polled[i]);
  } while (!is_done());
}

}  // namespace agentclient

// Stands in for a session's link where the server's relay drives the real one.
#pragma once

#include "link.h"
#include "stream.h"

namespace agentclient {

// It has frames of its own, whose rows travel in packets.
class RelayedLink : public Link {
 public:
  RelayedLink(Stream& stream, const Layout& layout, const std::vector<int>& worker_sizes,
              double timeout, std::size_t max_message)
      : stream_(stream),
        timeout_(timeout),
        actions_(layout.action_size),
        results_(layout.result_size),
        packets_(layout, {actions_, results_}, worker_sizes, max_message),
        posted_(worker_sizes.size()) {
    frames = {actions_, results_};
    stream.packets = &packets_;
  }

  // All that are flushed together have the same turn.
  void post(std::uint32_t worker, core::Turn turn, std::string_view message) override {
    posted_[worker] = message;
    turn_ = turn;
    pb::Sequence sequence;  // The server holds each of its steps to the timeout.
    if (turn == core::kSequence && sequence.ParseFromString(*posted_[worker]))
      steps_ = sequence.steps();
    if (turn == core::kReplay) steps_ = 0;  // No limit, for the same reason.
  }

  void flush(bool first_ready) override {
    if (turn_ == core::kDone) return;
    const Deadline own = deadline_in(timeout_ * std::exchange(steps_, 1));
    const bool awaits_others = std::ranges::count(packets_.awaited, true) > 0;
    deadline_ = awaits_others ? std::max(deadline_, own) : own;
    Packet packet = packets_.write(std::exchange(turn_, core::kDone), first_ready, posted_);
    std::ranges::fill(posted_, std::nullopt);
    stream_.send(std::move(packet));
  }

  bool is_due(std::uint32_t worker) const override {
    return packets_.answers[worker] || stream_.error || deadline_ <= Clock::now();
  }

  void wait(std::ptrdiff_t which) override {
    const auto is_done = [this, which] {
      const auto& awaited = packets_.awaited;
      if (which >= 0) return !awaited[which];
      return std::find(awaited.begin(), awaited.end(), true) == awaited.end() ||
             (which == core::kAny &&
              std::ranges::any_of(packets_.answers, &std::optional<core::Answer>::has_value));
    };
    stream_.wait_for(is_done, deadline_);
  }

  // The server says why a worker has died. This throws if the server itself is lost.
  core::Answer take(std::uint32_t worker) override {
    std::optional<core::Answer>& arrived = packets_.answers[worker];
    if (!arrived) std::rethrow_exception(stream_.error);
    core::Answer answer = std::move(*arrived);
    arrived.reset();
    return answer;
  }

  pollfd before_poll() override { return stream_.before_poll(); }
  void after_poll(const pollfd& polled) override { stream_.after_poll(polled); }

 private:
  Stream& stream_;
  double timeout_;
  std::vector<std::byte> actions_, results_;
  Packets packets_;
  std::vector<std::optional<std::string>> posted_;
  core::Turn turn_ = core::kDone;
  std::uint32_t steps_ = 1;
  Deadline deadline_;
};

}  // namespace agentclient

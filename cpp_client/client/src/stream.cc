#include "stream.h"

namespace agentclient {
namespace {

using namespace std::chrono_literals;

// The server enforces a session's timeout on what it relays. This is for its verdict to arrive.
// It counts from when we see that the deadline has passed, because we may have been suspended.
constexpr auto kGrace = 3s;
// A write is done when the kernel has it. Keepalive gives up a lost server long before this.
constexpr double kWriteSeconds = 300;

}  // namespace

class StreamLink : public Link {
 public:
  StreamLink(Stream& stream, std::uint32_t worker, const Layout& layout)
      : stream_(stream), worker_(worker), memory_(layout.action_size + layout.result_size) {
    actions = std::span(memory_).first(layout.action_size);
    results = std::span(memory_).last(layout.result_size);
  }

  void post(const pb::Command& command) override {
    pb::Command& posted = stream_.posted_.emplace_back(command);
    posted.set_worker(worker_);
    if (posted.has_step()) posted.mutable_step()->set_data(actions.data(), actions.size());
  }

  bool ready() override { return stream_.results_.contains(worker_) || stream_.ended_; }

  void wait(Deadline deadline) override {
    stream_.flush(false);
    stream_.pump_until([&] { return stream_.results_.contains(worker_); }, deadline);
  }

  std::optional<pb::Result> take() override {
    pb::Result result = std::move(stream_.results_.extract(worker_).mapped());
    if (result.has_frame()) {
      const std::string& data = result.frame().data();
      if (data.size() != results.size())
        throw std::invalid_argument("a result frame does not fit its layout");
      std::memcpy(results.data(), data.data(), data.size());
    }
    return result;
  }

 private:
  Stream& stream_;
  std::uint32_t worker_;
  std::vector<std::byte> memory_;
};

Stream::Stream(Connection& connection) : connection_(connection) {
  connection.authorize(context_);
  call_ = connection.stub->AsyncSession(&context_, &queue_, begin(Pending::kWrite));
  while (writing_) {
    if (!pump(deadline_in(kWriteSeconds))) context_.TryCancel();
  }
  call_->Read(&incoming_, begin(Pending::kRead));
}

Stream::~Stream() {
  if (!writing_ && !ended_) call_->WritesDone(begin(Pending::kWrite));
  const Deadline patience = Clock::now() + 5s;
  while (pending_ > 0) {
    if (!pump(patience)) context_.TryCancel();
  }
  queue_.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
  }
}

void* Stream::begin(Pending operation) {
  ++pending_;
  writing_ |= operation == Pending::kWrite;
  return reinterpret_cast<void*>(operation);  // NOLINT(performance-no-int-to-ptr): only a tag.
}

bool Stream::pump(Deadline deadline) {
  void* tag = nullptr;
  bool ok = false;
  const auto until = std::chrono::system_clock::now() + (deadline - Clock::now());
  if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
  --pending_;
  const auto operation = static_cast<Pending>(reinterpret_cast<std::uintptr_t>(tag));
  if (operation == Pending::kWrite) {
    writing_ = false;  // If it failed, so will the read, and the status will say why.
  } else if (operation == Pending::kStatus) {
    ended_ = true;
  } else if (!ok) {
    call_->Finish(&status_, begin(Pending::kStatus));
  } else {
    if (incoming_.has_results()) {
      for (pb::Result& result : *incoming_.mutable_results()->mutable_results()) {
        results_[result.worker()].Swap(&result);
      }
    } else {
      answers_.push_back(std::move(incoming_));
    }
    call_->Read(&incoming_, begin(Pending::kRead));
  }
  return true;
}

template <class Condition>
void Stream::pump_until(Condition done, Deadline deadline) {
  while (!done()) {
    if (ended_) connection_.fail(status_, true);
    if (!pump(deadline) && !pump(Clock::now() + kGrace)) {
      context_.TryCancel();
      throw ServerUnavailableError("the server at " + connection_.address +
                                   " has stopped answering");
    }
  }
}

void Stream::receive(Deadline deadline) {
  while (!ended_ && pump(deadline)) deadline = Deadline();
}

void Stream::write(const pb::Request& request) {
  pump_until([&] { return !writing_ && !ended_; }, deadline_in(kWriteSeconds));
  call_->Write(request, begin(Pending::kWrite));
  // Nothing else would move a large message along while the caller computes.
  pump_until([&] { return !writing_; }, deadline_in(kWriteSeconds));
}

pb::Reply Stream::ask(const pb::Request& request, Deadline deadline) {
  write(request);
  pump_until([&] { return !answers_.empty(); }, deadline);
  pb::Reply reply = std::move(answers_.front());
  answers_.pop_front();
  return reply;
}

std::unique_ptr<Link> Stream::link(std::uint32_t worker, const Layout& layout) {
  return std::make_unique<StreamLink>(*this, worker, layout);
}

void Stream::flush(bool first_ready) try {
  if (posted_.empty()) return;
  pb::Request request;
  pb::Commands& run = *request.mutable_commands();
  std::size_t size = 0;
  for (pb::Command& command : std::exchange(posted_, {})) {
    const std::size_t more = command.ByteSizeLong() + 8;
    if (size > 0 && size + more > max_message) {
      run.set_first_ready(first_ready = true);  // So that the server reads on.
      write(request);
      run.clear_commands();
      size = 0;
    }
    run.add_commands()->Swap(&command);
    size += more;
  }
  run.set_first_ready(first_ready);
  write(request);
} catch (const ServerUnavailableError&) {  // Whoever waits for a result will hear of it.
}

}  // namespace agentclient

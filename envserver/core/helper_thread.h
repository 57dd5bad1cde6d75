// A second thread for short jobs, each of which runs beside one of the caller's own.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace envserver::core {

// Waking a thread takes as long as such a job, so it spins, and leaves once no job has come for a
// while. The caller takes a job back that it has not begun, so a busy machine holds nobody up.
class HelperThread {
 public:
  ~HelperThread() {
    state_ = kGone;
    if (thread_.joinable()) thread_.join();
  }

  template <class Own>
  void run_both(std::function<void()> job, Own own) {
    job_ = std::move(job);
    if (state_.exchange(kOffered) == kGone) start();
    std::exception_ptr own_error;
    try {
      own();
    } catch (const std::exception&) {
      own_error = std::current_exception();
    }
    run_if_offered();
    while (state_ == kRunning) std::this_thread::yield();
    if (!thread_.joinable()) state_ = kGone;
    if (const auto error = own_error ? own_error : std::exchange(error_, nullptr))
      std::rethrow_exception(error);
  }

 private:
  enum State { kGone, kIdle, kOffered, kRunning };
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPatience{2};

  void start() {
    if (thread_.joinable()) thread_.join();
    // It must not have left when it is placed: a dead thread's handle stands for the caller.
    const std::lock_guard placing(placing_);
    try {
      thread_ = std::thread([this] {
        serve();
        const std::lock_guard is_placed(placing_);
      });
    } catch (const std::system_error&) {  // The caller does both jobs.
      return;
    }
    cpu_set_t others;  // Linux would often leave it waiting behind the caller.
    if (sched_getaffinity(0, sizeof others, &others) != 0) return;
    CPU_CLR(sched_getcpu(), &others);
    pthread_setaffinity_np(thread_.native_handle(), sizeof others, &others);
  }

  void serve() {
    for (auto last_job = Clock::now();; std::this_thread::yield()) {
      if (run_if_offered()) last_job = Clock::now();
      if (state_ == kGone || (Clock::now() - last_job > kPatience && change(kIdle, kGone))) return;
    }
  }

  bool run_if_offered() {
    if (!change(kOffered, kRunning)) return false;
    try {
      job_();
    } catch (const std::exception&) {
      error_ = std::current_exception();
    }
    state_ = kIdle;
    return true;
  }

  bool change(State from, State to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  std::atomic<State> state_ = kGone;
  std::function<void()> job_;
  std::exception_ptr error_;
  std::mutex placing_;
  std::thread thread_;
};

}  // namespace envserver::core

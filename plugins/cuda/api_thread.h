// The one thread that calls the driver. Node's cannot, since a step may block, and neither can the driver's own.
#pragma once

#include <sched.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

// Runs jobs one at a time. The caller waits, but not for ever: a driver that hangs must not take the tracer along.
class ApiThread {
 public:
  ApiThread() {
    sigset_t all, before;
    sigfillset(&all);
    // The library's threads inherit the mask, so that the server's signals never reach them.
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { Serve(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // False if this job, or an earlier one, has not ended in time.
  bool Run(std::function<void()> job, int milliseconds) {
    if (is_stuck_) return false;
    job_ = std::move(job);
    Announce(true);
    is_stuck_ = !Await(false, std::chrono::milliseconds(milliseconds));
    return !is_stuck_;
  }

 private:
  // A condition makes calls for each of a million lanes, and to sleep and wake would cost more than most of them.
  static constexpr std::chrono::microseconds kSpin{50};

  void Serve() {
    for (;;) {
      if (!Await(true, std::chrono::hours(24))) continue;
      job_();
      job_ = nullptr;
      Announce(false);
    }
  }

  void Announce(bool has_job) {
    std::lock_guard lock(mutex_);
    has_job_ = has_job;
    changed_.notify_all();
  }

  bool Await(bool has_job, std::chrono::milliseconds limit) {
    for (auto end = std::chrono::steady_clock::now() + kSpin; std::chrono::steady_clock::now() < end; sched_yield())
      if (has_job_ == has_job) return true;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, limit, [&] { return has_job_ == has_job; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> job_;
  std::atomic<bool> has_job_ = false;
  bool is_stuck_ = false;
};

// The one thread that calls the driver. Node's cannot, since a step may block, and neither can the driver's own.
#pragma once

#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "../../native/spin.h"

// Runs jobs one at a time. The caller waits as long as it likes: a driver that blocks must not take the tracer along.
class ApiThread {
 public:
  // `ended_late` is called on the thread itself, after a job that nobody waits for any more.
  explicit ApiThread(void (*ended_late)()) : ended_late_(ended_late) {
    sigset_t all, before;
    sigfillset(&all);
    // The library's threads inherit the mask, so that the server's signals never reach them.
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { Serve(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  bool IsBusy() const { return has_job_; }

  // Only when it is not busy.
  void Start(std::function<void()> job) {
    job_ = std::move(job);
    is_late_ = false;
    Announce(true);
  }

  // Returns whether the job has ended.
  bool Wait(int milliseconds) {
    if (Await(false, std::chrono::milliseconds(milliseconds))) return true;
    is_late_ = true;
    // It may have ended just before it could see that.
    return !has_job_;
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
      if (is_late_) ended_late_();
    }
  }

  void Announce(bool has_job) {
    {
      std::lock_guard lock(mutex_);
      has_job_ = has_job;
    }
    // With the lock still held, the thread that wakes would only go to sleep on that.
    changed_.notify_all();
  }

  bool Await(bool has_job, std::chrono::milliseconds limit) {
    auto has_come = [&] { return has_job_ == has_job; };
    if (SpinUntil(has_come, kSpin)) return true;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, limit, has_come);
  }

  void (*const ended_late_)();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> job_;
  std::atomic<bool> has_job_ = false, is_late_ = false;
};

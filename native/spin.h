// A short wait for something that another thread or process is about to do.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <utility>

// Waking a sleeping core costs more than most stops and packets take to arrive, so this yields the core instead of
// sleeping. Beside a busy process a yield loses a whole time slice, so each such loss brings a longer rest from
// spinning.
template <typename Test>
bool SpinUntil(Test test, std::chrono::microseconds limit) {
  using namespace std::chrono;
  constexpr microseconds kLostSlice = 1ms, kShortestRest = 5ms, kLongestRest = 1s, kSoonAfter = 10ms;
  thread_local steady_clock::time_point rests_until;
  thread_local microseconds rest;
  for (auto start = steady_clock::now(), now = start; !test();) {
    if (now - start >= limit || now < rests_until) return false;
    sched_yield();
    auto before = std::exchange(now, steady_clock::now());
    if (now - before < kLostSlice) continue;
    rest = before - rests_until < kSoonAfter ? std::min(4 * rest, kLongestRest) : kShortestRest;
    rests_until = now + rest;
  }
  return true;
}

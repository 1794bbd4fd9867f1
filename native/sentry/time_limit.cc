#include "time_limit.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "../monotonic.h"

namespace sentry {
namespace {

// As in server/snapshot/run/job-watcher.ts.
constexpr double kGraceSeconds = 10;
constexpr useconds_t kPollMicroseconds = 100'000;

// A pid may be given to another process, but not with the same time of birth.
struct Identity {
  pid_t pid = 0, parent = 0;
  uint64_t birth = 0;

  // Empty for one that has ended.
  static Identity Of(pid_t pid) {
    Status stat(pid, "stat");
    const char* fields = strrchr(stat.Text(), ')');
    Identity identity{pid};
    char state;
    int threads;
    bool is_read =
        fields && sscanf(fields, ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d %*s %lu",
                         &state, &identity.parent, &threads, &identity.birth) == 4;
    return is_read && (state != 'Z' || threads > 1) ? identity : Identity{};
  }

  bool IsAlive() const {
    Identity now = Of(pid);
    return now.pid && now.birth == birth;
  }
};

class Family {
 public:
  void Add(Identity identity) {
    if (identity.pid && count_ < std::size(members_)) members_[count_++] = identity;
  }

  bool IsAlive() const { return std::ranges::any_of(Members(), &Identity::IsAlive); }

  void Signal(int signal) {
    AddDescendants();
    for (const Identity& member : Members()) {
      if (member.IsAlive()) kill(member.pid, signal);
    }
  }

 private:
  std::span<const Identity> Members() const { return {members_, count_}; }

  bool Has(pid_t pid) const {
    return std::ranges::any_of(Members(),
                               [&](const Identity& member) { return member.pid == pid && member.IsAlive(); });
  }

  void AddDescendants() {
    for (size_t known = 0; known < count_;) {
      known = count_;
      ForEachId(open("/proc", O_RDONLY), [&](pid_t pid) {
        if (Identity other = Identity::Of(pid); Has(other.parent) && !Has(pid)) Add(other);
      });
    }
  }

  Identity members_[1 << 14];
  size_t count_ = 0;
};

// Returns whether it came in time.
template <typename Test>
bool Await(Test has_ended, double deadline) {
  for (; !has_ended(); usleep(kPollMicroseconds)) {
    if (MonotonicSeconds() >= deadline) return false;
  }
  return true;
}

}  // namespace

void KeepTimeLimit(const Processes& processes, pid_t job, double deadline) {
  Family family;
  for (const Process& process : processes.All()) family.Add(Identity::Of(process.pid));
  if (Await([first = Identity::Of(job)] { return !first.IsAlive(); }, deadline)) return;
  // One that is stopped would not act on it.
  for (int signal : {SIGTERM, SIGCONT}) family.Signal(signal);
  if (!Await([&] { return !family.IsAlive(); }, MonotonicSeconds() + kGraceSeconds)) family.Signal(SIGKILL);
}

}  // namespace sentry

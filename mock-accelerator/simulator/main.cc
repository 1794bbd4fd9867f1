// mockaccel-device: the device's process. The host runtime starts it, and it ends with its host.
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "port.h"

namespace {

void Send(int fd, Reply reply) {
  iovec parts[] = {{&reply.result, sizeof reply.result}, {reply.data.data(), reply.data.size()}};
  msghdr message{};
  message.msg_iov = parts;
  message.msg_iovlen = 2;
  sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

class Server {
 public:
  explicit Server(unsigned number) : device_(MA_ARENA_FD, ma_arena_base(number)) {}

  void Run() {
    for (;;) {
      std::vector<pollfd> watched{{MA_LIFELINE_FD, POLLIN, 0}, {MA_LISTENER_FD, POLLIN, 0}, {debugger_, POLLIN, 0}};
      for (int fd : callers_) watched.push_back({fd, POLLIN, 0});
      poll(watched.data(), watched.size(), device_.HasWork() ? 0 : -1);
      if (watched[0].revents) return;
      if (watched[1].revents) Accept();
      if (watched[2].revents) ServeDebuggerMessage();
      for (const pollfd& entry : std::span(watched).subspan(3)) {
        if (entry.revents) ServeCaller(entry.fd);
      }
      if (device_.HasWork()) device_.Run();
      while (device_.launches.empty() && !waiting_.empty()) {
        auto [fd, message] = std::move(waiting_.front());
        waiting_.pop_front();
        Answer(fd, message);
      }
      Notify();
      if (watched[2].revents && debugger_ >= 0 && !device_.HasWork()) ma_expect_message(debugger_);
    }
  }

 private:
  using Message = std::vector<uint8_t>;

  template <typename Header>
  static std::pair<Header, std::span<const uint8_t>> Split(const Message& message) {
    Header header{};
    size_t size = std::min(message.size(), sizeof header);
    memcpy(&header, message.data(), size);
    return {header, std::span(message).subspan(size)};
  }

  static Message Receive(int fd, int* enclosed = nullptr) {
    static uint8_t buffer[MADBG_MAX_DATA + sizeof(madbg_request)];
    iovec part{buffer, sizeof buffer};
    ma_enclosure enclosure;
    msghdr message{nullptr, 0, &part, 1, enclosure.bytes, enclosed ? sizeof enclosure.bytes : 0, 0};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    if (cmsghdr* header = size > 0 && enclosed ? CMSG_FIRSTHDR(&message) : nullptr) {
      memcpy(enclosed, CMSG_DATA(header), sizeof *enclosed);
    }
    return {buffer, buffer + std::max<ssize_t>(0, size)};
  }

  // Anyone can reach an abstract socket.
  void Accept() {
    int fd = accept(MA_LISTENER_FD, nullptr, nullptr);
    ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == geteuid() || peer.uid == 0)) {
      callers_.push_back(fd);
    } else {
      close(fd);
    }
  }

  void ServeCaller(int fd) {
    std::erase(callers_, fd);
    int notifier = -1;
    Message message = Receive(fd, &notifier);
    if (message.empty()) return void(close(fd));
    ma_request request = Split<ma_request>(message).first;
    if (request.command == MA_ATTACH && !device_.debug) {
      debugger_ = fd;
      notifier_ = notifier;
      device_.debug.emplace();
      Send(fd, {});
    } else if (request.command == MA_ATTACH) {
      Send(fd, {-EBUSY});
      close(notifier);
      close(fd);
    } else if (WaitsForLaunches(request)) {
      waiting_.emplace_back(fd, std::move(message));
    } else {
      Answer(fd, message);
    }
  }

  void Answer(int fd, const Message& message) {
    auto [request, rest] = Split<ma_request>(message);
    unacknowledged_.emplace_back(fd, ServeHost(device_, request, rest));
    bool changed_modules = request.command == MA_LOAD || request.command == MA_UNLOAD;
    if (device_.debug && changed_modules && unacknowledged_.back().second.result >= 0) {
      bool is_load = request.command == MA_LOAD;
      uint64_t id = is_load ? unacknowledged_.back().second.result : request.address;
      device_.debug->events.push_back(
          {is_load ? MADBG_MODULE_LOADED : MADBG_MODULE_UNLOADED, 0, 0, 0, MADBG_NO_WAVE, id});
      device_.debug->is_suspended = true;
      unseen_changes_++;
    } else {
      Release(unacknowledged_.size() - 1, unacknowledged_.size());
    }
  }

  void Release(size_t first, size_t end) {
    for (auto& [fd, reply] : std::span(unacknowledged_).subspan(first, end - first)) {
      Send(fd, std::move(reply));
      close(fd);
    }
    unacknowledged_.erase(unacknowledged_.begin() + first, unacknowledged_.begin() + end);
  }

  void ServeDebuggerMessage() {
    Message message = Receive(debugger_);
    if (message.empty()) {
      close(std::exchange(debugger_, -1));
      close(std::exchange(notifier_, -1));
      device_.EndDebugging();
      unseen_changes_ = 0;
      is_notified_ = false;
      return Release(0, unacknowledged_.size());
    }
    auto [request, input] = Split<madbg_request>(message);
    if (request.operation == MADBG_ACKNOWLEDGE_MODULES) {
      // Only changes that the debugger has been told of.
      Release(0, unacknowledged_.size() - unseen_changes_);
      return Send(debugger_, {});
    }
    Reply reply = ServeDebugger(device_, request, input);
    if (device_.debug->events.empty()) {
      unseen_changes_ = 0;
      is_notified_ = false;
    }
    // A step is mostly over at once, and the debugger then finds its event without having to be woken.
    if (request.operation == MADBG_RESUME && request.wave != MADBG_NO_WAVE && device_.HasWork()) device_.Run();
    Send(debugger_, std::move(reply));
  }

  void Notify() {
    if (!device_.debug || !device_.debug->is_suspended || device_.debug->events.empty() || is_notified_) return;
    is_notified_ = true;
    send(notifier_, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  Device device_;
  std::vector<int> callers_;
  std::deque<std::pair<int, Message>> waiting_;
  // Replies to module loads and unloads, which wait for the debugger.
  std::vector<std::pair<int, Reply>> unacknowledged_;
  size_t unseen_changes_ = 0;
  int debugger_ = -1, notifier_ = -1;
  bool is_notified_ = false;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // Keep nothing of the host's: not its terminal's signals, and no pipe that someone waits to see closed.
  setsid();
  for (int fd = 0; fd < MA_LISTENER_FD; fd++) close(fd);
  syscall(SYS_close_range, MA_LIFELINE_FD + 1, ~0u, 0);
  Server(atoi(argv[1])).Run();
}

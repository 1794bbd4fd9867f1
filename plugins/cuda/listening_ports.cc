// NVIDIA's debugger library has been seen to listen on a TCP port of all interfaces, in a process with ptrace rights.
#include "listening_ports.h"

#include <linux/filter.h>
#include <net/if.h>
#include <sys/socket.h>

#include <filesystem>
#include <iterator>

namespace {

int Option(int fd, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
}

}  // namespace

std::set<int> ListeningPorts() {
  std::set<int> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    int fd = std::stoi(entry.path().filename());
    int domain = Option(fd, SO_DOMAIN);
    if ((domain == AF_INET || domain == AF_INET6) && Option(fd, SO_ACCEPTCONN)) found.insert(fd);
  }
  return found;
}

bool ConfineToLoopback(int fd) {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<unsigned>(SKF_AD_OFF + SKF_AD_IFINDEX)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, if_nametoindex("lo"), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, ~0u),
      BPF_STMT(BPF_RET | BPF_K, 0),
  };
  sock_fprog program = {std::size(code), code};
  return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

// Sockets: which user is at the other end, and abstract names.
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "host_addon.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

Value PeerUser(const CallbackInfo& info) {
  ucred peer;
  socklen_t size = sizeof peer;
  if (getsockopt(Int(info[0]), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
    throw SystemError(info.Env(), "cannot identify the peer", errno);
  }
  return Napi::Number::New(info.Env(), peer.uid);
}

// Returns the family, or 0.
uint8_t ReadEnd(decltype(getsockname) name, int socket, __be32* address, __be16& port) {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } end;
  socklen_t size = sizeof end;
  if (name(socket, &end.any, &size) < 0) return 0;
  bool is_v4 = end.any.sa_family == AF_INET;
  port = is_v4 ? end.v4.sin_port : end.v6.sin6_port;
  if (is_v4)
    *address = end.v4.sin_addr.s_addr;
  else
    memcpy(address, &end.v6.sin6_addr, sizeof end.v6.sin6_addr);
  return end.any.sa_family;
}

Value TcpPeerUser(const CallbackInfo& info) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0};
  auto& id = request.body.id;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.sdiag_family = ReadEnd(getpeername, Int(info[0]), id.idiag_src, id.idiag_sport);
  bool has_ends = request.body.sdiag_family && ReadEnd(getsockname, Int(info[0]), id.idiag_dst, id.idiag_dport);

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply;
  int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
  // Once connected, the socket takes messages from the kernel alone.
  sockaddr_nl address{AF_NETLINK, 0, 0, 0};
  bool is_found = has_ends && connect(kernel, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                  send(kernel, &request, sizeof request, 0) > 0 &&
                  recv(kernel, &reply, sizeof reply, 0) == sizeof reply &&
                  reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  if (kernel >= 0) close(kernel);
  // A closed end reads as root's, and for one that has gone the kernel offers any listener on its port.
  bool is_peer = is_found && reply.body.idiag_state == TCP_ESTABLISHED && reply.body.idiag_inode != 0;
  return is_peer ? Napi::Number::New(info.Env(), reply.body.idiag_uid) : info.Env().Undefined();
}

Value OpenAbstractSocket(const CallbackInfo& info) {
  std::string name = Text(info[0]);
  bool dials = info[1].ToBoolean();
  std::string action = (dials ? "cannot connect to @" : "cannot bind @") + name.substr(1);
  sockaddr_un address{AF_UNIX, {}};
  if (name.size() > sizeof address.sun_path) throw SystemError(info.Env(), action, ENAMETOOLONG);
  socklen_t size = offsetof(sockaddr_un, sun_path) + name.copy(address.sun_path, name.size());
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0 || (dials ? connect : bind)(fd, reinterpret_cast<sockaddr*>(&address), size) < 0) {
    auto error = SystemError(info.Env(), action, errno);
    close(fd);
    throw error;
  }
  return Napi::Number::New(info.Env(), fd);
}

}  // namespace

void ExportPeers(Napi::Object exports) {
  Export<OpenAbstractSocket>(exports, "openAbstractSocket");
  Export<PeerUser>(exports, "peerUser");
  Export<TcpPeerUser>(exports, "tcpPeerUser");
}

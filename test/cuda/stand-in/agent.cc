// Plays the agent that the driver starts for cuda-gdb: it takes requests from cuda-gdb's FIFOs, and passes them to the
// stand-in's table. Usage: agent SESSION_DIRECTORY [wake]
//
// A request is its size in 8 bytes, a version and the request's number in 4 each, the call's numbers in order, and
// then any bytes to write. A reply is its size, the result in 4 bytes, and the call's answers.
#include <poll.h>
#include <sys/stat.h>

#include <cstring>
#include <thread>

#include "shared.h"

// From cuda-gdb's source, which fetch.sh unpacks: the numbers of the requests and of the FIFOs.
#include <libcudbg.h>

namespace {

using Call = CUDBGResult (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

struct Parameter {
  enum { kNumber, kCount, kAnswer, kAnswerArray, kBytes } kind;
  // Of the number, of the answer, or of one of the array's elements.
  size_t size;
};
constexpr Parameter kInt = {Parameter::kNumber, 4}, kLong = {Parameter::kNumber, 8};
constexpr Parameter kCount = {Parameter::kCount, 4}, kLongCount = {Parameter::kCount, 8};
constexpr Parameter kBytes = {Parameter::kBytes, 1};
constexpr Parameter Out(size_t size) { return {Parameter::kAnswer, size}; }
constexpr Parameter Array(size_t size) { return {Parameter::kAnswerArray, size}; }

struct Signature {
  size_t offset;
  std::vector<Parameter> parameters;
};

#define RENAMED(request, member, ...) {CUDBGAPIREQ_##request, {offsetof(CUDBGAPI_st, member), {__VA_ARGS__}}},
#define CALL(name, ...) RENAMED(name, name, __VA_ARGS__)
#define WARP kInt, kInt, kInt
#define LANE WARP, kInt
// clang-format off
const std::map<uint32_t, Signature> kSignatures = {
  CALL(finalize) CALL(clearAttachState) CALL(initializeAttachStub) CALL(requestCleanupOnDetach, kInt)
  CALL(getSupportedDebuggerCapabilities, Out(4)) CALL(setKernelLaunchNotificationMode, kInt)
  CALL(getNextEvent, kInt, Out(sizeof(CUDBGEvent))) CALL(acknowledgeSyncEvents)
  CALL(getElfImageByHandle, kInt, kLong, kInt, Array(1), kLongCount)
  CALL(getLoadedFunctionInfo, kInt, kLong, Array(sizeof(CUDBGLoadedFunctionInfo)), kInt, kCount)
  CALL(getNumDevices, Out(4)) CALL(getDeviceType, kInt, Array(1), kCount) CALL(getSmType, kInt, Array(1), kCount)
  CALL(getDeviceName, kInt, Array(1), kCount) CALL(getNumSMs, kInt, Out(4)) CALL(getNumWarps, kInt, Out(4))
  CALL(getNumLanes, kInt, Out(4)) CALL(getNumRegisters, kInt, Out(4)) CALL(getNumUniformRegisters, kInt, Out(4))
  CALL(getNumPredicates, kInt, Out(4)) CALL(getNumUniformPredicates, kInt, Out(4))
  CALL(suspendDevice, kInt) CALL(resumeDevice, kInt) CALL(singleStepWarp, LANE, kInt, kInt, Out(8))
  RENAMED(resumeWarpsUntilPC, resumeWarpsUntilPC60, kInt, kInt, kLong, kLong)
  CALL(getAdjustedCodeAddress, kInt, kLong, Out(8), kInt)
  CALL(setBreakpoint, kInt, kLong) CALL(unsetBreakpoint, kInt, kLong)
  CALL(getDeviceInfoSizes, kInt, Out(sizeof(CUDBGDeviceInfoSizes)))
  CALL(getDeviceInfo, kInt, kInt, Array(1), kCount, Out(4))
  CALL(getGridInfo, kInt, kLong, Out(sizeof(CUDBGGridInfo))) CALL(getGridStatus, kInt, kLong, Out(4))
  CALL(readWarpState, WARP, Out(sizeof(CUDBGWarpState))) CALL(readWarpResources, WARP, Out(sizeof(CUDBGWarpResources)))
  CALL(readDeviceExceptionState, kInt, Array(8), kCount) CALL(readSmException, kInt, kInt, Out(4), Out(8), Out(1))
  CALL(readCallDepth, LANE, Out(4)) CALL(readSyscallCallDepth, LANE, Out(4))
  CALL(readVirtualReturnAddress, LANE, kInt, Out(8))
  RENAMED(readRegisterRange, readRegisterRange60, LANE, kInt, kCount, Array(4)) CALL(writeRegister, LANE, kInt, kInt)
  CALL(readUniformRegisterRange, WARP, kInt, kCount, Array(4))
  CALL(readPredicates, LANE, kCount, Array(4)) CALL(readUniformPredicates, WARP, kCount, Array(4))
  CALL(getManagedMemoryRegionInfo, kLong, Array(sizeof(CUDBGMemoryInfo)), kCount, Out(4))
  CALL(readGlobalMemory, kLong, Array(1), kCount) CALL(writeGlobalMemory, kLong, kBytes, kCount)
  CALL(readParamMemory, WARP, kLong, Array(1), kCount) CALL(writeParamMemory, WARP, kLong, kBytes, kCount)
  CALL(readSharedMemory, WARP, kLong, Array(1), kCount) CALL(writeSharedMemory, WARP, kLong, kBytes, kCount)
  CALL(readLocalMemory, LANE, kLong, Array(1), kCount) CALL(writeLocalMemory, LANE, kLong, kBytes, kCount)
  CALL(readGenericMemory, LANE, kLong, Array(1), kCount) CALL(writeGenericMemory, LANE, kLong, kBytes, kCount)
};
// clang-format on

CUDBGAPI api;
int callbacks;

void WriteAll(int fd, const std::string& bytes) {
  for (ssize_t done = 0, count; done < std::ssize(bytes); done += count)
    if ((count = write(fd, bytes.data() + done, bytes.size() - done)) < 0) _exit(1);
}

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint64_t Take(std::string_view& bytes, size_t size) {
  uint64_t number = 0;
  memcpy(&number, bytes.data(), size);
  bytes.remove_prefix(size);
  return number;
}

// Ends the agent once cuda-gdb has gone.
std::string ReadAll(int fd, size_t size, int debugger) {
  std::string bytes(size, 0);
  for (ssize_t done = 0, count; done < std::ssize(bytes); done += count) {
    pollfd both[] = {{fd, POLLIN, 0}, {debugger, 0, 0}};
    if (poll(both, 2, -1) < 0 || !both[0].revents || (count = read(fd, &bytes[done], size - done)) <= 0) _exit(0);
  }
  return bytes;
}

void Notify(bool is_last) { WriteAll(callbacks, BytesOf(CUDBGCBMSG_t{0, is_last, 0})); }

// cuda-gdb offers its own revision first, and then the one that the reply names.
std::string Initialize(std::string_view request) {
  uint32_t version[3];
  cudbgGetAPIVersion(&version[0], &version[1], &version[2]);
  Take(request, 8);
  CUDBGResult result = Take(request, 4) == version[2] ? api->initialize() : CUDBG_ERROR_INCOMPATIBLE_API;
  if (result == CUDBG_SUCCESS) api->setNotifyNewEventCallback31([](void*) { Notify(false); }, nullptr);
  return BytesOf(result) + BytesOf(version);
}

std::string Forward(uint32_t number, std::string_view request) {
  const auto& [offset, parameters] = kSignatures.at(number);
  uint64_t words[8] = {}, count = 0;
  std::string answers[8];
  for (size_t i = 0; i < parameters.size(); i++) {
    auto [kind, size] = parameters[i];
    if (kind == Parameter::kNumber || kind == Parameter::kCount) words[i] = Take(request, size);
    if (kind == Parameter::kCount) count = words[i];
  }
  for (size_t i = 0; i < parameters.size(); i++) {
    auto [kind, size] = parameters[i];
    if (kind == Parameter::kBytes) words[i] = reinterpret_cast<uint64_t>(request.data());
    if (kind != Parameter::kAnswer && kind != Parameter::kAnswerArray) continue;
    answers[i].resize(kind == Parameter::kAnswer ? size : size * count);
    words[i] = reinterpret_cast<uint64_t>(answers[i].data());
  }
  Call call;
  memcpy(&call, reinterpret_cast<const char*>(api) + offset, sizeof call);
  std::string reply = BytesOf(call(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]));
  // These two send the length before the data.
  if (number == CUDBGAPIREQ_getManagedMemoryRegionInfo) return reply + answers[3] + answers[1];
  if (std::string_view used = answers[4]; number == CUDBGAPIREQ_getDeviceInfo)
    return reply + answers[4] + answers[2].substr(0, Take(used, 4));
  for (const std::string& answer : answers) reply += answer;
  return reply;
}

std::string Answer(uint32_t number, std::string_view request) {
  if (number == CUDBGAPIREQ_initialize) return Initialize(request);
  if (kSignatures.contains(number)) return Forward(number, request);
  if (number == CUDBGAPIREQ_getErrorStringEx || number == CUDBGAPIREQ_getCudaExceptionString)
    return BytesOf(CUDBG_SUCCESS) + BytesOf(uint32_t{1}) + '\0';
  Require(number == CUDBGAPIREQ_consumeCudaLogs, "the agent knows request " + std::to_string(number));
  // With room for any answers that cuda-gdb reads nonetheless.
  return BytesOf(CUDBG_ERROR_NOT_SUPPORTED) + std::string(4096, 0);
}

void Serve(const std::string& directory, bool wakes) {
  auto fifo = [&](int from, int to) { return directory + "/pipe." + std::to_string(from) + "." + std::to_string(to); };
  std::string own = fifo(LIBCUDBG_PIPE_ENDPOINT_DEBUG_CLIENT, LIBCUDBG_PIPE_ENDPOINT_RPCD);
  mkfifo(own.c_str(), 0600);
  int requests = open(own.c_str(), O_RDWR);
  int replies = open(fifo(LIBCUDBG_PIPE_ENDPOINT_RPCD, LIBCUDBG_PIPE_ENDPOINT_DEBUG_CLIENT).c_str(), O_WRONLY);
  std::string for_callbacks = fifo(LIBCUDBG_PIPE_ENDPOINT_RPCD_CB, LIBCUDBG_PIPE_ENDPOINT_DEBUG_CLIENT_CB);
  // Another thread of cuda-gdb makes this one, and cuda-gdb does not wait for that before it has the agent started.
  for (pollfd debugger = {replies, 0, 0}; replies >= 0 && access(for_callbacks.c_str(), F_OK); Nap())
    if (poll(&debugger, 1, 0)) return;
  callbacks = open(for_callbacks.c_str(), O_WRONLY);
  if (!Require(requests >= 0 && replies >= 0 && callbacks >= 0, "cuda-gdb has made its FIFOs")) return;
  cudbgRpcEnabled = 1;
  cudbgApiClientPid = getpid();
  cudbgGetAPI(0, 0, TheScenario().revision, &api);
  std::ofstream(directory + "/ready").close();
  if (wakes) Notify(false);
  for (uint32_t number = 0; number != CUDBGAPIREQ_finalize;) {
    std::string size = ReadAll(requests, 8, replies);
    std::string_view rest = size;
    std::string request = ReadAll(requests, Take(rest, 8) - 8, replies);
    rest = request;
    Take(rest, 4);
    number = Take(rest, 4);
    std::string reply = Answer(number, rest);
    WriteAll(replies, BytesOf(uint64_t{8 + reply.size()}) + reply);
  }
  Notify(true);
}

}  // namespace

int main(int, char** argv) {
  // The stand-in takes no calls from a process's first thread.
  std::thread(Serve, argv[1], *argv[2] != '\0').join();
  _exit(0);
}

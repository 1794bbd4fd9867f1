/* libmockaccel.so. Each device is a process of its own, so that it runs while a debugger holds the host. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../wire.h"

char ma_debug_endpoints[MA_DEVICES][64];

__attribute__((noinline)) void ma_debug_device_started(void) { __asm__ volatile("" ::: "memory"); }

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
/* A device exits when this closes. */
static int lifelines[MA_DEVICES];
static __thread unsigned current_device;
static __thread char last_error[512];

const char* ma_last_error(void) { return last_error; }

static int fail(const char* action, const char* subject) {
  snprintf(last_error, sizeof last_error, "cannot %s %.400s: %s", action, subject, strerror(errno));
  return -MA_FAILED;
}

__attribute__((noinline)) void ma_debug_api_error(const ma_api_error* error) {
  __asm__ volatile("" ::"r"(error) : "memory");
}

/* Each call of the API passes its status through here. */
static int reported(const char* call, int status) {
  static const char* const names[] = {"MA_BAD_ADDRESS", "MA_MISALIGNED", "MA_ILLEGAL_INSTRUCTION", "MA_ASSERT_FAILED",
                                      "MA_FAILED"};
  if (status == 0) return 0;
  ma_api_error error = {};
  snprintf(error.call, sizeof error.call, "%s", call);
  snprintf(error.error, sizeof error.error, "%s (%d): %s", names[status - MA_BAD_ADDRESS], status, last_error);
  ma_debug_api_error(&error);
  return status;
}

static void* reported_if_null(const char* call, void* result) {
  reported(call, result ? 0 : MA_FAILED);
  return result;
}

static bool has_started(unsigned device) { return ma_debug_endpoints[device][0] != '\0'; }

/* A forked child gets devices of its own, if it asks for them. */
static void forget_devices(void) {
  for (unsigned device = 0; device < MA_DEVICES; device++) {
    if (!has_started(device)) continue;
    close(lifelines[device]);
    munmap((void*)ma_arena_base(device), MA_ARENA_SIZE);
    ma_debug_endpoints[device][0] = '\0';
  }
  pthread_mutex_init(&start_lock, NULL);
}

static char simulator[PATH_MAX];

__attribute__((constructor)) static void initialize(void) {
  Dl_info library;
  if (dladdr(simulator, &library) && realpath(library.dli_fname, simulator)) {
    char* name = strrchr(simulator, '/');
    snprintf(name, sizeof simulator - (size_t)(name - simulator), "/mockaccel-device");
  }
  pthread_atfork(NULL, NULL, forget_devices);
}

/* Not through libc: a breakpoint there would kill the untraced children that use this. */
static inline __attribute__((always_inline)) long raw_syscall(long number, long a, long b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}

/* `descriptors` are in the order of MA_LISTENER_FD and those after it. The device is the child of a child that sends no
 * signal when it exits, so that neither the program nor its debugger sees a process come and go. */
static int spawn_simulator(unsigned device, const int descriptors[3]) {
  if (access(simulator, X_OK) < 0) return -1;
  char* arguments[] = {simulator, (char[]){(char)('0' + device), '\0'}, NULL};
  long child = raw_syscall(SYS_clone, CLONE_UNTRACED, 0, 0);
  if (child == 0) {
    long copies[3];
    for (int i = 0; i < 3; i++) copies[i] = raw_syscall(SYS_fcntl, descriptors[i], F_DUPFD, MA_LIFELINE_FD + 1);
    for (int i = 0; i < 3; i++) raw_syscall(SYS_dup2, copies[i], MA_LISTENER_FD + i, 0);
    if (raw_syscall(SYS_fork, 0, 0, 0) == 0)
      raw_syscall(SYS_execve, (long)simulator, (long)arguments, (long)&arguments[2]);
    raw_syscall(SYS_exit, 0, 0, 0);
  }
  errno = (int)-child;
  return child < 0 || TEMP_FAILURE_RETRY(waitpid((pid_t)child, NULL, __WALL)) < 0 ? -1 : 0;
}

static int start_device(unsigned device) {
  char endpoint[sizeof *ma_debug_endpoints];
  unsigned long long nonce;
  if (getrandom(&nonce, sizeof nonce, 0) < 0) return fail("name", "the device");
  snprintf(endpoint, sizeof endpoint, "mockaccel-%d-%llx", getpid(), nonce);
  struct sockaddr_un address;
  socklen_t size = ma_socket_address(endpoint, &address);
  int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), arena = memfd_create("mockaccel", MFD_CLOEXEC);
  int ends[2] = {-1, -1}, result = 0;
  void* base = (void*)ma_arena_base(device);
  if (bind(listener, (struct sockaddr*)&address, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
      ftruncate(arena, MA_ARENA_SIZE) < 0 || pipe2(ends, O_CLOEXEC) < 0 ||
      mmap(base, MA_ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, arena, 0) != base) {
    result = fail("set up", "the device");
  } else if (spawn_simulator(device, (int[]){listener, arena, ends[0]}) < 0) {
    result = fail("run", simulator);
    munmap(base, MA_ARENA_SIZE);
  }
  close(listener);
  close(arena);
  close(ends[0]);
  if (result < 0) {
    close(ends[1]);
    return result;
  }
  madvise(base, MA_ARENA_SIZE, MADV_DONTDUMP);
  lifelines[device] = ends[1];
  strcpy(ma_debug_endpoints[device], endpoint);
  ma_debug_device_started();
  return 0;
}

static int64_t perform(unsigned device, ma_request request, const char* name, const void* params, size_t size) {
  pthread_mutex_lock(&start_lock);
  int64_t result = has_started(device) ? 0 : start_device(device);
  pthread_mutex_unlock(&start_lock);
  if (result < 0) return result;

  /* A connection for each call lets one thread wait while another launches. */
  int fd = ma_connect(ma_debug_endpoints[device]);
  struct iovec parts[] = {{&request, sizeof request}, {(char*)name, strlen(name) + 1}, {(void*)params, size}};
  char text[sizeof last_error];
  ssize_t length =
      fd < 0 ? -1 : ma_exchange(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, &result, text, sizeof text);
  if (length < 0) {
    result = fail("reach", "the device");
  } else if (result < 0) {
    snprintf(last_error, sizeof last_error, "%.*s", (int)length, text);
  }
  if (fd >= 0) close(fd);
  return result;
}

int ma_set_device(unsigned device) {
  errno = ENODEV;
  if (device >= MA_DEVICES) return reported(__func__, -fail("choose", "that device"));
  current_device = device;
  return 0;
}

static void* allocate(size_t size) {
  int64_t address = perform(current_device, (ma_request){.command = MA_ALLOC, .size = size}, "", NULL, 0);
  return address < 0 ? NULL : (void*)address;
}

void* ma_alloc(size_t size) { return reported_if_null(__func__, allocate(size)); }

void ma_free(void* memory) {
  uint64_t owner = ((uintptr_t)memory - MA_ARENA_BASE) / MA_ARENA_SIZE;
  ma_request request = {.command = MA_FREE, .address = (uintptr_t)memory};
  if (memory) perform(owner < MA_DEVICES ? (unsigned)owner : current_device, request, "", NULL, 0);
}

/* A module's handle is made of its device and its id there. */
static unsigned device_of(const ma_module* module) { return (uintptr_t)module % MA_DEVICES; }
static uint64_t id_of(const ma_module* module) { return (uintptr_t)module / MA_DEVICES; }

static ma_module* load(const char* name, const void* image, size_t size) {
  void* copy = allocate(size);
  if (!copy) return NULL;
  memcpy(copy, image, size);
  ma_request request = {.command = MA_LOAD, .address = (uintptr_t)copy, .size = size};
  int64_t id = perform(current_device, request, name, NULL, 0);
  return id < 0 ? NULL : (ma_module*)(id * MA_DEVICES + current_device);
}

ma_module* ma_module_load_image(const void* image, size_t size) {
  return reported_if_null(__func__, load("", image, size));
}

ma_module* ma_module_load(const char* path) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  void* image = MAP_FAILED;
  if (fd >= 0 && fstat(fd, &status) == 0) image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (image == MAP_FAILED) fail("read", path);
  if (fd >= 0) close(fd);
  if (image == MAP_FAILED) return reported_if_null(__func__, NULL);
  ma_module* module = load(path, image, (size_t)status.st_size);
  munmap(image, (size_t)status.st_size);
  return reported_if_null(__func__, module);
}

void ma_module_unload(ma_module* module) {
  if (module) perform(device_of(module), (ma_request){.command = MA_UNLOAD, .address = id_of(module)}, "", NULL, 0);
}

int ma_launch(ma_module* module, const char* kernel, ma_dim3 grid, ma_dim3 block, const void* params, size_t size) {
  ma_request request = {MA_LAUNCH, grid, block, id_of(module), size};
  return reported(__func__, (int)-perform(device_of(module), request, kernel, params, size > MA_MAX_PARAMS ? 0 : size));
}

int ma_synchronize(void) {
  return reported(__func__, (int)-perform(current_device, (ma_request){.command = MA_SYNCHRONIZE}, "", NULL, 0));
}

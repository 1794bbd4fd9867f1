#include "processes.h"

#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "../loader_hook.h"
#include "../set_user_id.h"
#include "elf_file.h"
#include "shared_memory.h"
#include "signs.h"
#include "tracee.h"

namespace sentry {
namespace {

constexpr uint8_t kTrap = 0xcc, kReturn = 0xc3;
constexpr uint8_t kMarkedReturn[] = {0xf3, 0x0f, 0x1e, 0xfa, kReturn};  // endbr64 comes first.
constexpr size_t kPage = 4096;
constexpr rlim_t kOtherDescriptors = 16;
// A list that the program has damaged may have no end.
constexpr int kMaxLibraries = 1 << 16, kMaxNamespaces = 256;

template <typename T>
bool Read(int memory, uint64_t address, T* value) {
  return pread(memory, value, sizeof *value, address) == sizeof *value;
}

bool WriteByte(int memory, uint64_t address, uint8_t byte) { return pwrite(memory, &byte, 1, address) == 1; }

bool Holds(int memory, const LoaderTrap& trap) {
  uint64_t code;
  return trap.address && Read(memory, trap.address, &code) && code == ((trap.code & ~0xffull) | kTrap);
}

// The address of a symbol of a loader that has not run yet, or 0. Its path could lead to another file: the process may
// be in a container. Most reads take more than there is, which does no harm.
uint64_t FindInLoader(int memory, uint64_t base, const char* name) {
  Elf64_Ehdr header;
  Elf64_Phdr segments[16];
  Elf64_Dyn entries[48] = {};
  if (!Read(memory, base, &header) || !Read(memory, base + header.e_phoff, &segments)) return 0;
  auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (dynamic == std::end(segments)) return 0;
  Read(memory, base + dynamic->p_vaddr, &entries);
  auto table = [&](Elf64_Sxword tag) {
    auto entry = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return entry == std::end(entries) ? 0 : base + entry->d_un.d_ptr;
  };
  // glibc's has about 40 symbols.
  Elf64_Sym symbols[128];
  char strings[4096];
  if (!Read(memory, table(DT_SYMTAB), &symbols) || !Read(memory, table(DT_STRTAB), &strings)) return 0;
  strings[sizeof strings - 1] = '\0';
  for (const auto& symbol : symbols) {
    if (symbol.st_name < sizeof strings && strcmp(strings + symbol.st_name, name) == 0) return base + symbol.st_value;
  }
  return 0;
}

// Fails for any loader that is not as expected.
bool PlantTrap(Process& process, uint64_t function, uint64_t rendezvous) {
  LoaderTrap trap{function, 0, 0, rendezvous};
  uint8_t page[kPage];
  size_t at = trap.address % kPage;
  if (!function || !rendezvous || !Read(process.memory, trap.address, &trap.code)) return false;
  if (!Read(process.memory, trap.address - at, &page)) return false;
  if (page[at] != kReturn && memcmp(&trap.code, kMarkedReturn, sizeof kMarkedReturn) != 0) return false;
  page[at] = kTrap;
  size_t way_out = std::ranges::find(page, kReturn) - page;
  if (way_out == kPage) return false;
  trap.way_out = trap.address - at + way_out;
  process.trap = trap;  // First, for the guardian.
  if (!WriteByte(process.memory, trap.address, kTrap)) process.trap = {};
  return process.trap.address;
}

bool IsSign(int memory, const link_map& library) {
  char path[PATH_MAX + 1];
  // Most paths are short.
  for (size_t size : {256, PATH_MAX}) {
    path[std::max<ssize_t>(pread(memory, path, size, reinterpret_cast<off_t>(library.l_name)), 0)] = '\0';
    if (strlen(path) < size) break;
  }
  const char* name = basename(path);
  return std::ranges::any_of(kLibraries, [&](const char* sign) {
    size_t length = strlen(sign);
    return strncmp(name, sign, length) == 0 && (name[length] == '\0' || name[length] == '.');
  });
}

// Looks at a library and all after it. `last` and `before_last` follow along.
bool HasSign(int memory, uint64_t next, uint64_t& last, uint64_t& before_last) {
  link_map library;
  for (int count = 0; next && count < kMaxLibraries && Read(memory, next, &library); count++) {
    if (IsSign(memory, library)) return true;
    last = next;
    before_last = reinterpret_cast<uint64_t>(library.l_prev);
    next = reinterpret_cast<uint64_t>(library.l_next);
  }
  return false;
}

}  // namespace

bool Process::HasRunTrap(pid_t tid) const {
  user_regs_struct registers;
  return trap.address && Ptrace(PTRACE_GETREGS, tid, &registers) == 0 && registers.rip - 1 == trap.address &&
         Status(tid).HasSignal("SigPnd", SIGTRAP);
}

bool Process::MovePastTrap(pid_t tid) const {
  user_regs_struct registers;
  siginfo_t info;
  if (Ptrace(PTRACE_GETREGS, tid, &registers) < 0 || Ptrace(PTRACE_GETSIGINFO, tid, &info) < 0) return true;
  if (info.si_code != SI_KERNEL || registers.rip - 1 != trap.address) return false;
  registers.rip = trap.way_out;
  Ptrace(PTRACE_SETREGS, tid, &registers);
  return true;
}

bool Processes::Start(pid_t job) {
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  shared_ = MapShared<Shared>();
  if (!shared_ || files.rlim_cur <= kOtherDescriptors) return false;
  capacity_ = std::min(kCapacity, files.rlim_cur - kOtherDescriptors);
  return Add(job);
}

void Processes::LiftTraps() const {
  for (const Process& process : All()) {
    const auto& trap = process.trap;
    if (process.pid && Holds(process.memory, trap)) WriteByte(process.memory, trap.address, trap.code & 0xff);
  }
}

Process* Processes::Find(pid_t pid) const {
  auto process = std::ranges::find(All(), pid, &Process::pid);
  return pid == 0 || process == All().end() ? nullptr : &*process;
}

bool Processes::IsNew(pid_t tid) const { return IsProcess(tid) && !Find(tid); }

Process* Processes::Add(pid_t pid) {
  size_t index = std::ranges::find(All(), 0, &Process::pid) - All().begin();
  if (index == capacity_) return nullptr;
  shared_->slots[index] = {pid, -1, false, {}, 0, 0};
  shared_->used = std::max(shared_->used, index + 1);
  return &shared_->slots[index];
}

void Processes::Remove(Process& process) {
  process.pid = 0;
  close(process.memory);
}

void Processes::AddChildOf(pid_t tid) {
  unsigned long message = 0;
  Ptrace(PTRACE_GETEVENTMSG, tid, &message);
  auto child = static_cast<pid_t>(message);
  siginfo_t unused;
  // It may have come and gone already.
  if (child && IsNew(child) && waitid(P_PID, child, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) AddChild(child, tid);
}

void Processes::AddChild(pid_t pid, pid_t stopped) {
  const Process* parent = Find(Status(pid).Number("PPid"));
  Process* child = Add(pid);
  if (!child) return;
  int& memory = child->memory = OpenOf(pid, O_RDWR, "mem");
  child->shares_memory = ChildSharesMemory(stopped, memory < 0 && parent ? parent->memory : memory);
  if (parent) child->trap = parent->trap;
  if (memory < 0 && child->trap.address && !child->shares_memory) memory = OpenUndumpableMemory(pid);
  if (memory < 0 || Holds(memory, child->trap)) return;
  // After CLONE_PARENT, or its maker's death, its parent is another.
  auto maker = std::ranges::find_if(All(), [&](const Process& other) { return Holds(memory, other.trap); });
  child->trap = maker == All().end() ? LoaderTrap{} : maker->trap;
}

Tracer Processes::AfterExec(Process& process) {
  pid_t pid = process.pid;
  close(process.memory);
  process = {pid, -1, false, {}, 0, 0};
  if (RepeatExecForPrivileges(pid)) return Tracer::kWatcher;
  process.memory = OpenOf(pid, O_RDWR, "mem");
  ElfFile program(OpenOf(pid, O_RDONLY, "exe"));
  // The watcher could not look into it either.
  if (process.memory < 0 || !program.IsValid()) return Tracer::kSentry;
  if (program.Find(kSymbols)) return Tracer::kWatcher;
  auto plant = [&](uint64_t function, uint64_t rendezvous) {
    return PlantTrap(process, function, rendezvous) ? Tracer::kSentry : Tracer::kWatcher;
  };
  constexpr char kFunction[] = "_dl_debug_state", kRendezvous[] = "_r_debug";
  if (uint64_t base = AuxiliaryValue(pid, AT_BASE)) {
    uint64_t function = ShelterLoaderHook(process.memory, base, FindInLoader(process.memory, base, kFunction));
    return plant(function, FindInLoader(process.memory, base, kRendezvous));
  }
  // A static program may have a loader in it, or be one.
  uint64_t function = program.Find(kFunction), rendezvous = program.Find(kRendezvous);
  uint64_t bias = AuxiliaryValue(pid, AT_ENTRY) - program.Entry();
  if (!function) return Tracer::kSentry;
  return rendezvous ? plant(bias + function, bias + rendezvous) : Tracer::kWatcher;
}

Tracer Processes::AfterLibraryChange(Process& process) {
  int memory = process.memory;
  uint64_t rendezvous = process.trap.rendezvous;
  r_debug list;
  if (!Read(memory, rendezvous, &list)) return Tracer::kSentry;
  if (list.r_state == r_debug::RT_DELETE) process.last = 0;
  if (list.r_state != r_debug::RT_CONSISTENT) return Tracer::kSentry;
  // Libraries are added at the end, so that n loads cost O(n). Only a filter moves an old one.
  link_map last;
  bool goes_on = Read(memory, process.last, &last) && reinterpret_cast<uint64_t>(last.l_prev) == process.before_last;
  auto first = reinterpret_cast<uint64_t>(goes_on ? last.l_next : list.r_map);
  if (HasSign(memory, first, process.last, process.before_last)) return Tracer::kWatcher;
  // From version 2 on, a pointer to the list of dlmopen's next namespace follows.
  for (int count = 0; list.r_version >= 2 && count < kMaxNamespaces; count++) {
    if (!Read(memory, rendezvous + sizeof list, &rendezvous) || !Read(memory, rendezvous, &list)) break;
    uint64_t unused;
    if (HasSign(memory, reinterpret_cast<uint64_t>(list.r_map), unused, unused)) return Tracer::kWatcher;
  }
  return Tracer::kSentry;
}

}  // namespace sentry

// What the server knows about its clients. Other code asks for a quirk by name, and never which client it has.

/** The two families of clients. It is a key for tables, such as those of registers; behaviour depends on quirks. */
export type Dialect = 'gdb' | 'lldb';

export interface ClientProfile {
  readonly dialect: Dialect;

  // The wire

  /** It is offered `swbreak`, conditions in the server, and threads and OS data as XML. */
  readonly knowsGdbExtensions: boolean;
  /** It is offered thread suffixes, thread lists in stop replies, `qEcho`, and batches of reads and breakpoints. */
  readonly knowsLldbExtensions: boolean;
  /** Signals have Linux's numbers, not the protocol's. */
  readonly usesNativeSignals: boolean;
  /** It decodes a run-length encoded reply sooner than the bytes that it stands for. */
  readonly prefersShortenedRuns: boolean;
  /** It asks `x0,0` to learn whether `x` works. If that comes first, it expects no `b` before the bytes. */
  readonly probesBinaryReads: boolean;
  /** It accepts `E.text` for a launch or an attach without having asked, though gdb 13 does not show the text. */
  readonly takesErrorTextUnasked: boolean;
  /** It prints a reply to `qRcmd` as it does `O` packets, and after a Ctrl-C reads only one more packet of the answer. */
  readonly printsMonitorReply: boolean;
  /** It asks for far more of a file than it needs, which costs time on a narrow link. */
  readonly readsFilesAhead: boolean;

  // Before there is a process, and after

  /** It takes any stop reply, and even an empty thread list, for the sign of a process. */
  readonly assumesProcessExists: boolean;
  /** It selects "any thread of any process" while there is none. */
  readonly selectsThreadOfNoProcess: boolean;
  /** A target description binds it to an architecture, which its user may want to choose until there is a program. */
  readonly isBoundByTargetDescription: boolean;
  /** The output of a program that it launches is shown by the client, and so is forwarded. */
  readonly showsProgramOutput: boolean;
  /** It sends `!` if it wants the server to outlive its programs. For others, `--multi` says so. */
  readonly asksForExtendedMode: boolean;
  /** It waits for the exit's stop reply after `k`. */
  readonly awaitsExitAfterKill: boolean;

  // Stops and resumes

  /** Its stop replies carry a `reason`, a description and the thread's name. Others get descriptions as console output. */
  readonly readsStopReasons: boolean;
  /** It expects SIGSTOP for a launch, an attach and an interrupt, where others expect SIGTRAP and SIGINT. */
  readonly expectsSigstopForPauses: boolean;
  /** One stop gives the reasons of all threads, and the client steps every thread off a breakpoint that it sits on. */
  readonly takesAllStops: boolean;
  /** It follows an exec without offering `exec-events`. */
  readonly assumesExecEvents: boolean;
  /** It sends one interrupt only, even if that crosses a stop from which it resumes unseen. */
  readonly interruptsOnce: boolean;
  /** It is not told of the signals that glibc sends among threads: it would stop for them, to no user's gain. */
  readonly hidesLibcSignals: boolean;
  /** It lists the threads before it tests a condition, so only its asking for more shows that the user sees a stop. */
  readonly listsThreadsAtUnseenStops: boolean;
  /** `c` resumes the selected process and `s` one thread, whatever `Hc` said. */
  readonly continuesWholeProcess: boolean;
  /** `C` without a thread sends a signal of the user's own, which the client then expects to see arrive. */
  readonly sendsSignalsByContinue: boolean;

  // Registers, memory and libraries

  /** It sees `orig_rax`, and cancels the restart of a system call by itself when it moves the pc. */
  readonly managesSyscallRestart: boolean;
  /** It understands `xx` for a register that a thread lacks. Others would read the crosses as a value. */
  readonly knowsUnavailableRegisters: boolean;
  /** It selects a thread before it reads memory, and keeps no bytes across a switch. */
  readonly memoryFollowsThread: boolean;
  /** It reads memory by aligned lines of 512 bytes, and cannot read one that starts with a gap. */
  readonly readsLines: boolean;
  /** Told that there are no read watchpoints, it watches all accesses and picks out the reads by itself. */
  readonly emulatesReadWatchpoints: boolean;
  /** It understands `main-lm` and `lmid` in a library list. lldb takes `main-lm` for the address of `r_debug`. */
  readonly knowsLinkerNamespaces: boolean;
  /** With the dynamic loader as the program, it finds the real one only if it has to read the list from memory. */
  readonly findsProgramInLinkMap: boolean;

  // Code that is not the program's own

  /** It keeps a breakpoint whose code has gone only if that was a library, and reads a library named `target:...` from us. */
  readonly prefersLibrariesToJit: boolean;
  /** Of a symbol file with a `.gdb_index` it reads the DWARF only when it needs that. */
  readonly usesGdbIndex: boolean;
  /** It listens to one JIT interface only, the first that it finds. */
  readonly followsOneJitInterface: boolean;
  /** It keeps symbol tables on disk by build id, and would take another object's for one that we have changed. */
  readonly cachesSymbolsByBuildId: boolean;
  /** It has a breakpoint in `_Unwind_DebugHook` for as long as a `next`, `step`, `finish` or `until` lasts. */
  readonly marksSteppingCommands: boolean;
  /** It empties its list of passed signals for the step that takes a thread past a breakpoint. */
  readonly holdsSignalsInStepOver: boolean;
  /** It reads a thread's name and frames again after a write. Others keep the name until the next stop. */
  readonly refreshesThreadAfterWrite: boolean;
  /** It tests a watchpoint on an expression that needs a frame only in that frame's thread. */
  readonly bindsWatchpointsToThread: boolean;
}

export const GDB: ClientProfile = Object.freeze({
  dialect: 'gdb',
  knowsGdbExtensions: true,
  knowsLldbExtensions: false,
  usesNativeSignals: false,
  prefersShortenedRuns: true,
  probesBinaryReads: false,
  takesErrorTextUnasked: true,
  printsMonitorReply: true,
  readsFilesAhead: true,
  assumesProcessExists: false,
  selectsThreadOfNoProcess: true,
  isBoundByTargetDescription: true,
  showsProgramOutput: false,
  asksForExtendedMode: true,
  awaitsExitAfterKill: false,
  readsStopReasons: false,
  expectsSigstopForPauses: false,
  takesAllStops: false,
  assumesExecEvents: false,
  interruptsOnce: true,
  hidesLibcSignals: true,
  listsThreadsAtUnseenStops: false,
  continuesWholeProcess: false,
  sendsSignalsByContinue: false,
  managesSyscallRestart: true,
  knowsUnavailableRegisters: true,
  memoryFollowsThread: true,
  readsLines: false,
  emulatesReadWatchpoints: true,
  knowsLinkerNamespaces: true,
  findsProgramInLinkMap: false,
  prefersLibrariesToJit: true,
  usesGdbIndex: true,
  followsOneJitInterface: false,
  cachesSymbolsByBuildId: false,
  marksSteppingCommands: true,
  holdsSignalsInStepOver: true,
  refreshesThreadAfterWrite: true,
  bindsWatchpointsToThread: true,
});

export const LLDB: ClientProfile = Object.freeze({
  dialect: 'lldb',
  knowsGdbExtensions: false,
  knowsLldbExtensions: true,
  usesNativeSignals: true,
  prefersShortenedRuns: false,
  probesBinaryReads: true,
  takesErrorTextUnasked: false,
  printsMonitorReply: false,
  readsFilesAhead: false,
  assumesProcessExists: true,
  selectsThreadOfNoProcess: false,
  isBoundByTargetDescription: false,
  showsProgramOutput: true,
  asksForExtendedMode: false,
  awaitsExitAfterKill: true,
  readsStopReasons: true,
  expectsSigstopForPauses: true,
  takesAllStops: true,
  assumesExecEvents: true,
  interruptsOnce: false,
  hidesLibcSignals: false,
  listsThreadsAtUnseenStops: true,
  continuesWholeProcess: true,
  sendsSignalsByContinue: true,
  managesSyscallRestart: false,
  knowsUnavailableRegisters: false,
  memoryFollowsThread: false,
  readsLines: true,
  emulatesReadWatchpoints: false,
  knowsLinkerNamespaces: false,
  findsProgramInLinkMap: true,
  prefersLibrariesToJit: false,
  usesGdbIndex: false,
  followsOneJitInterface: true,
  cachesSymbolsByBuildId: true,
  marksSteppingCommands: false,
  holdsSignalsInStepOver: false,
  refreshesThreadAfterWrite: false,
  bindsWatchpointsToThread: false,
});

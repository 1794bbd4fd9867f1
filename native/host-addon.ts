import { loadAddon } from './load-addon';

export interface SpawnOptions {
  argv: readonly Uint8Array[];
  environment: readonly Uint8Array[];
  directory: Uint8Array;
  /** The descriptors that become the program's 0, 1 and 2. */
  stdio: readonly number[];
  /** Further descriptors that it inherits. */
  descriptors: readonly number[];
  /** Bit n - 1 stands for signal n. */
  ignoredSignals: bigint;
  blockedSignals: bigint;
  openFileLimit: bigint;
  disableAslr: boolean;
}

/** The functions up to `signalThread` return -errno on failure; the others throw errors with a `code`. */
export interface HostAddon {
  ptrace(request: number, tid: number, address: number | Uint8Array, data: number | bigint | Uint8Array): number;
  /** Returns the size of the set. */
  transferRegisterSet(request: number, tid: number, set: number, bytes: Uint8Array): number;
  /** Returns the tid that changed state, or 0 if none did in time. */
  wait(tid: number, timeoutMicroseconds: number, status: Int32Array): number;
  /** A character for each byte. Empty if none came in time, and at the end of the stream. */
  receiveSoon(nonBlockingFd: number, microseconds: number): string;
  sendNow(nonBlockingFd: number, bytes: Uint8Array, length: number): number;
  /** While this is off, a child's stop raises no SIGCHLD. Node must be listening for that signal already. */
  hearStops(on: boolean): number;
  readNow(nonBlockingFd: number, into: Uint8Array): number;
  readAt(fd: number, into: Uint8Array, position: bigint): number;
  writeAt(fd: number, bytes: Uint8Array, position: bigint): number;
  /** Of whole pages; those of zeros are not written. Returns how much was, or undefined if not all could be read. */
  copyMemory(tid: number, address: bigint, size: number, fd: number, offset: number): number | undefined;
  signalThread(pid: number, tid: number, signal: number): number;

  /** native/interrupted_wait.h explains these two, and native/set_user_id.h the next. */
  resumeInterruptedWait(tid: number, timedWait: number): boolean;
  finishTransfer(tid: number, signal: number): void;
  repeatExecForPrivileges(pid: number): boolean;
  /** See native/loader_hook.h. */
  shelterLoaderHook(memoryFd: number, loaderBase: bigint, address: bigint): bigint;
  /** Whether its default action is a core dump. */
  isFatalSignal(signal: number): boolean;
  /** The child is seized with `traceOptions`, and on its way to its exec stop. */
  spawn(options: SpawnOptions, traceOptions: number): { pid: number; aslrError?: string };
  /** The guardian acts on `journal` once `lifeline` is closed. */
  startGuardian(path: string, memoryFd: number): { lifeline: number; journal: number };
  cpuid(leaf: number, subleaf: number): { eax: number; ebx: number; ecx: number };
  enabledXsaveFeatures(): number;
  /** Whether both the processor and the kernel have them for programs. */
  hasShadowStacks(): boolean;
  /** Fails only for a process that leads its group, and so is out of its parent's already. */
  newSession(): boolean;
  newGroup(): boolean;
  /** Ends a TCP connection whose data has gone unacknowledged for so long. Fails for any other descriptor. */
  limitUnacknowledgedTime(socketFd: number, milliseconds: number): boolean;
  /** Opens the non-blocking master side of a pseudo-terminal; `path` names the other side. */
  openTerminal(): { fd: number; path: string };
  /** Makes group `to` the foreground of our terminal if `from` is now. 0 is the group that we started in. */
  passTerminal(from: number, to: number): boolean;
  /** Binds or dials a name that starts with a NUL. Node 20 would pad it with more, which makes it another name. */
  openAbstractSocket(name: string, dials: boolean): number;
  peerUser(unixSocketFd: number): number;
  /** The owner of the other end of a TCP connection within this machine. Undefined if the kernel does not say. */
  tcpPeerUser(socketFd: number): number | undefined;
  /** Opens `path` as a process whose root directory is `root` would. */
  openInRoot(root: string, path: Uint8Array, flags: number, mode: number): number;
  /** Opens an empty file that has no path, and lasts until it is closed. */
  openMemoryFile(): number;
  openPipe(): { reading: number; writing: number };
  /** SIGALRM ends this process after so long, whatever it is doing. */
  setAlarm(seconds: number): void;
  /** Writes `$`, the latin1 text, the data as hex or escaped, and the checksum. Returns the packet's length. */
  frameReply(
    packet: Uint8Array,
    text: string,
    data: Uint8Array | undefined,
    asHex: boolean,
    shortensRuns: boolean,
  ): number;
}

export const native: HostAddon = loadAddon<HostAddon>('host');

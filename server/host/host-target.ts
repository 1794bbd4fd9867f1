// Linux processes as a Target.
import type { Dialect } from '../clients/profile';
import { threadLocalAddress } from '../linux/x86-64/thread-locals';
import { type Client, NO_CLIENT } from '../target/client';
import { hexAddress, TargetError } from '../target/errors';
import type { Host } from '../target/host';
import type { RegisterInfo } from '../target/registers';
import { RUN_ALL } from '../target/stops';
import type { Allocator, Launcher, Loader, Viewpoint, Watchpoints } from '../target/target';
import { x86Layout } from '../target/x86-64-layout';
import { readAuxv } from './auxv';
import { hostFiles } from './files';
import type { HostProcess } from './host-process';
import { HostLauncher, type LauncherOptions } from './launcher';
import { cleanUpAfterClient } from './lost-client';
import { OS_TABLES } from './os-data';
import type { ProcessMemory } from './process-memory';
import { ProcessTable } from './process-table';
import { RunControl } from './run-control';
import { type TracedProcess, takeOver } from './take-over';
import { TerminalSession } from './terminal-session';
import { callUnseen, runUnseen } from './unseen-run';
import { WatchedObjects } from './watched-objects';
import { SYSCALL } from './x86-64/abi';
import { DEBUG_SLOTS } from './x86-64/debug-registers';
import { injectSyscall } from './x86-64/inject-syscall';
import { CPU } from './x86-64/xsave';

export interface LinuxHost extends Host {
  readonly launcher: Launcher;
  readonly terminal: TerminalSession;
  /** Has a process whose threads are all stopped allow our descendants to trace it, which Yama would forbid. */
  admitTracers(pid: number): void;
  /** For processes that this one traced before its exec. They are left stopped. */
  takeOver(processes: readonly TracedProcess[]): void;
  /** For the server's exit: launched programs are killed, and attached ones are cleaned and run on. */
  shutDown(): void;
}

const PR_SET_PTRACER = 0x59616d61n;
const MAP_PRIVATE_ANONYMOUS = 0x22n;

export interface HostOptions extends LauncherOptions {
  /** A process has exited while no client was connected. */
  exitedUnattended(): void;
}

function thenDisarm<T>(control: RunControl, run: () => T): T {
  try {
    return run();
  } finally {
    control.disarm();
  }
}

function createAllocator(table: ProcessTable, control: RunControl): Allocator {
  const call = (process: HostProcess, number: number, values: bigint[]): bigint => {
    const threads = [...process.threads];
    const thread = threads.find((candidate) => candidate.state === 'signal' || candidate.state === 'paused');
    if (!thread || threads.some((other) => other.isRunning)) {
      throw new TargetError('running', 'no thread can make a system call now');
    }
    process.forgetMappings();
    return thenDisarm(control, () => injectSyscall(thread, control.collector, number, values));
  };
  return {
    allocate(pid, size, permissions) {
      const process = table.process(pid);
      const protection = [...'rwx'].reduce((bits, flag, i) => bits | (Number(permissions.includes(flag)) << i), 0);
      const address = call(process, SYSCALL.mmap, [
        0n,
        BigInt(size),
        BigInt(protection),
        MAP_PRIVATE_ANONYMOUS,
        -1n,
        0n,
      ]);
      process.allocations.set(address, size);
      return address;
    },
    free(pid, address) {
      const process = table.process(pid);
      const size = process.allocations.get(address);
      if (size === undefined) throw new TargetError('bad-address', `nothing was allocated at ${hexAddress(address)}`);
      call(process, SYSCALL.munmap, [address, BigInt(size)]);
      process.allocations.delete(address);
    },
  };
}

export function createHost(options: HostOptions): LinuxHost {
  const table = new ProcessTable();
  const control = new RunControl(table);
  const terminal = new TerminalSession(table, control);
  const launcher = new HostLauncher(table, control, options, terminal);
  const layouts = new Map<Dialect, RegisterInfo[]>();
  const objectsByMemory = new WeakMap<object, WatchedObjects>();

  const objects = (pid: number): WatchedObjects => {
    const process = table.process(pid);
    const known = objectsByMemory.get(process.memory) ?? new WatchedObjects(process.vforkParent?.process ?? process);
    objectsByMemory.set(process.memory, known);
    return known;
  };
  /** Running threads take a change when they are next let go. */
  const paused = (pid: number): HostProcess => {
    const process = table.process(pid);
    control.pause(process);
    return process;
  };
  /** A running thread could rewrite code that is no file's between our look at a byte and our write. */
  const memoryToPatch = (pid: number, address: bigint): ProcessMemory => {
    const process = table.process(pid);
    if (table.client.options.nonStop && !process.isHeld) {
      const { permissions, name } = process.region(address);
      if (permissions !== 'rx' || !name?.startsWith('/')) control.pause(process);
    }
    return process.memory;
  };
  /** An unseen run is without the breakpoint in the loader too. */
  const unwatched = (pid: number): HostProcess => {
    const process = table.process(pid);
    objectsByMemory.get(process.memory)?.forgetLibraries();
    return process;
  };
  const memoryOf = ({ pid, thread }: Viewpoint): ProcessMemory =>
    table.byTid.get(thread?.tid ?? 0)?.memory ?? table.process(pid).memory;
  const watchpoints: Watchpoints = {
    slots: DEBUG_SLOTS,
    insert: (pid, watch, rule) => paused(pid).watches.insert(watch, rule),
    remove: (pid, watch) => paused(pid).watches.remove(watch),
  };
  const absentClient: Client = {
    ...NO_CLIENT,
    stopped(stop) {
      if (table.processes().length > 0) control.resume(RUN_ALL);
      if (stop.kind === 'exited') options.exitedUnattended();
    },
  };
  const loader: Loader = {
    executable: (pid) => table.process(pid).executable(),
    auxv: (pid) => readAuxv(table.process(pid)),
    libraries: (pid) => objects(pid).librariesForClient(),
    rendezvousPointer: (pid) => objects(pid).rendezvousPointer(),
    threadLocalAddress({ pid, tid }, linkMap, offset) {
      const thread = table.find(tid);
      if (!thread) throw new TargetError('no-thread', 'only host threads have thread-local storage');
      return threadLocalAddress(thread.process.reader, objects(pid), thread.registers.get('fs_base'), linkMap, offset);
    },
  };

  return {
    threads: table,
    execution: control,
    launcher,
    terminal,
    loader,
    watchpoints,
    objects,
    files: hostFiles,
    commands: [],
    osTables: OS_TABLES,
    threadDetails: (tid) => table.find(tid)?.details(),
    lastCommand: () => launcher.lastCommand,
    allocator: createAllocator(table, control),
    memory: {
      read: (from, address, length) => memoryOf(from).read(address, length),
      write(from, address, bytes) {
        table.process(from.pid).scratchCode.noteWrite(address, bytes.length);
        memoryOf(from).write(address, bytes);
      },
      region: (pid, address) => table.process(pid).region(address),
    },
    breakpoints: {
      insert: (pid, address, rule) => memoryToPatch(pid, address).setRule(address, rule),
      remove: (pid, address) => memoryToPatch(pid, address).removeRule(address),
    },
    syscalls: {
      catchSyscalls(pid, which) {
        paused(pid).caughtSyscalls = which;
      },
    },
    addHook: (pid, address, hook) => table.process(pid).memory.addHook(address, hook),
    writeGuarded: (pid, address, byte) => table.process(pid).memory.writeGuarded(address, byte),
    runUntil: (pid, ...rest) => thenDisarm(control, () => runUnseen(unwatched(pid), control.collector, ...rest)),
    callFunction: (pid, ...rest) => thenDisarm(control, () => callUnseen(unwatched(pid), control.collector, ...rest)),
    admitTracers(pid) {
      const thread = [...table.process(pid).threads].find(({ state }) => state === 'signal' || state === 'paused');
      if (thread) injectSyscall(thread, control.collector, SYSCALL.prctl, [PR_SET_PTRACER, BigInt(process.pid)]);
    },
    takeOver: (processes) => takeOver(processes, table, control),
    takeInterestIn: (pid) => table.announce(table.process(pid)),
    observe(observer) {
      table.observer = observer;
    },
    registerLayout(dialect) {
      if (!layouts.has(dialect)) layouts.set(dialect, x86Layout(dialect, CPU));
      return layouts.get(dialect) as RegisterInfo[];
    },
    connect(client) {
      table.client = client;
      table.isUnattended = false;
      for (const { memory } of table.processes()) objectsByMemory.get(memory)?.forgetMoves();
    },
    disconnect() {
      const wasRunning = table.list().some((thread) => thread.isRunning);
      cleanUpAfterClient(table, control);
      table.listedForUser();
      const { programSignals } = table.client.options;
      table.client = { ...absentClient, options: { ...absentClient.options, programSignals } };
      table.isUnattended = true;
      if (wasRunning) control.resume(RUN_ALL);
    },
    shutDown() {
      if (table.processes().some(({ attached }) => attached)) cleanUpAfterClient(table, control);
      for (const process of table.processes()) {
        if (process.attached) control.detach(process.pid, false);
        else control.kill(process.pid);
      }
      control.awaitStragglers(({ tid, calls }) => {
        const why = calls.hasOrphan ? 'is in a function that the debugger has called' : 'cannot be let go yet';
        options.warn(
          `waiting for thread ${tid}, which ${why}; killing process ${process.pid} now may kill the program`,
        );
      });
    },
  };
}

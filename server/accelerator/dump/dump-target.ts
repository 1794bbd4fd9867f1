// A core dump as a stopped, read-only process.
import { FormatError } from '../../../debuginfo/errors';
import type { Dump, Plugin } from '../../../plugins/api';
import { NO_CLIENT } from '../../target/client';
import { TargetError } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import type { Execution, Files, MonitorCommand, Target, Thread } from '../../target/target';
import { IDLE_PC } from '../announce/jit-hooks';
import { DeviceState } from '../device/device-state';
import { guardDevice } from '../device/guarded-device';
import { deviceRegisterLayout, StandInThread } from '../facade/facade-thread';
import { stackPointer } from '../facade/windows';
import { deviceCommands } from '../monitor/commands';
import type { PluginSet } from '../plugin-loader';
import { namedSpaces } from '../views/named-spaces';
import { Presentation } from '../views/presentation';
import { PresentedMemory } from '../views/presented-memory';
import { DUMP_PID, dumpHost, refuseChange } from './dump-host';
import { WatchedFile } from './watched-file';

/** A whole grid may fault at once. `monitor faults` counts the rest. */
const MAX_FAULTED_THREADS = 16;

export interface DumpOptions {
  readonly path: string;
  /** The host program, for its symbols. */
  readonly program?: string;
  readonly plugins: PluginSet;
  readonly files: Files;
  say(line: string): void;
  warn(message: string): void;
}

function openDump({ path, plugins, say, warn }: DumpOptions): { plugin: Plugin; dump: Dump; file: WatchedFile } {
  try {
    const file = new WatchedFile(path, say);
    const readers = plugins.loaded.filter((plugin) => plugin.openDump);
    for (const plugin of readers) {
      const dump = plugin.openDump?.(file);
      if (!dump) continue;
      for (const warning of file.warnings) warn(`${path}: ${warning}`);
      return { plugin, dump, file };
    }
    const names = readers.map(({ name }) => name).join(', ') || 'none is loaded';
    throw new FormatError(
      `it is a core file of ELF machine ${file.machine}, with no GPU state for a plugin (${names})`,
    );
  } catch (error) {
    throw error instanceof FormatError ? new TargetError('refused', `Cannot open ${path}: ${error.message}`) : error;
  }
}

/** Makes a thread of each faulted lane, and returns the faults in words. */
function showFaults(presentation: Presentation, dump: Dump): string[] {
  return presentation.runs.flatMap(({ pending, threads }, i) => {
    const faults = dump.devices[i]?.faults ?? [];
    const found = faults.slice(0, MAX_FAULTED_THREADS).flatMap((fault) => {
      pending.add(fault.lane.wave, fault);
      return pending.take([fault.lane.wave]) ?? [];
    });
    const lines = found.map(({ lane, reason }) => {
      const thread = threads.threadFor(lane);
      thread.reason = reason;
      threads.pinned.add(thread);
      return (reason.kind === 'signal' && reason.description) || thread.name();
    });
    const more = faults.length - MAX_FAULTED_THREADS;
    return more > 0 ? [...lines, `... and ${more} more waves with a fault`] : lines;
  });
}

/** A resume ends at once, in words: gdb hangs on one that is not answered, and lldb hangs up on an error. */
function noExecution(presentation: Presentation, threads: () => Thread[], leave: () => void): Execution {
  return {
    resume(plan) {
      const thread = threads().find((each) => plan.actionFor(each));
      if (!thread) throw new TargetError('no-thread', 'the dump has no such thread');
      Object.assign(thread, { reason: { kind: 'notice', description: 'A core dump cannot run.' } });
      setImmediate(() => presentation.client.stopped({ kind: 'thread', thread }));
    },
    interrupt() {},
    freeze() {},
    detach: leave,
    kill() {
      leave();
      return { signal: 9 };
    },
  };
}

export function createDumpTarget(options: DumpOptions): Target {
  const { plugins, warn } = options;
  const { plugin, dump, file } = openDump(options);
  const host = dumpHost(dump, options.program, options.files);
  const presentation = new Presentation(DUMP_PID, {}, { wake() {}, hasHostBreakpoint: () => false });
  const hostMemory = { reader: new MemoryReader(host.memory, { pid: DUMP_PID }), write: refuseChange };
  for (const { device } of dump.devices) {
    const guarded = guardDevice(device, (error) => warn(`${device.name} cannot be read from the dump: ${error}`));
    presentation.addDevice(new DeviceState(plugin, guarded, hostMemory, warn));
  }
  const faults = showFaults(presentation, dump);
  file.opened();
  if (faults[0]) options.say(faults[0]);
  options.say(`lldb finds device code only if it has an executable: start it on ${host.loader.executable(DUMP_PID)}`);
  const faultsCommand: MonitorCommand = {
    name: 'faults',
    usage: '',
    summary: 'List the faults that the dump records',
    run: () => `${faults.join('\n') || 'The dump records no fault.'}\n`,
  };

  const idle = new StandInThread(DUMP_PID, 'no kernel was running', IDLE_PC, stackPointer(0, 1));
  const threads = (): Thread[] => {
    const lanes = presentation.threads();
    return lanes.length > 0 ? lanes : [idle];
  };
  let hasLeft = false;
  const { runs, settings } = presentation;
  return {
    ...host,
    threads: {
      processes: () => (hasLeft ? [] : host.threads.processes()),
      list: () => (hasLeft ? [] : threads()),
      find: (tid) => (tid === idle.tid ? idle : presentation.findThread(tid)),
    },
    memory: new PresentedMemory(host, presentation),
    commands: [...deviceCommands({ plugins, settings, runs: () => runs }), faultsCommand],
    addressSpaces: namedSpaces([plugin], () => runs),
    // Clients set breakpoints of their own as they connect.
    breakpoints: { insert() {}, remove() {} },
    execution: noExecution(presentation, threads, () => {
      hasLeft = true;
    }),
    registerLayout: (dialect) => [...host.registerLayout(dialect), ...deviceRegisterLayout([plugin], dialect)],
    connect(client) {
      hasLeft = false;
      presentation.setClient(client);
    },
    disconnect: () => presentation.setClient(NO_CLIENT),
  };
}

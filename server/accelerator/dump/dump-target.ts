// A core dump as a stopped, read-only process.
import { FormatError } from '../../../debuginfo/errors';
import type { Dump, Plugin } from '../../../plugins/api';
import { NO_CLIENT } from '../../target/client';
import { TargetError } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import type { Execution, Files, Target, Thread } from '../../target/target';
import { deviceRegisterLayout, StandInThread } from '../facade/facade-thread';
import { Presentation } from '../facade/presentation';
import { PresentedMemory } from '../facade/presented-memory';
import { DeviceModel } from '../model/device-model';
import { guardDevice } from '../model/guarded-device';
import { deviceCommands, MAX_LISTED_FAULTS } from '../monitor/commands';
import type { PluginSet } from '../plugin-loader';
import { namedSpaces } from '../views/named-spaces';
import { DUMP_PID, dumpHost, refuseChange } from './dump-host';
import { WatchedFile } from './watched-file';

export interface DumpOptions {
  readonly path: string;
  /** The host program, for its symbols. */
  readonly program?: string;
  readonly plugins: PluginSet;
  readonly files: Files;
  say(line: string): void;
  warn(message: string): void;
}

function openDump({ path, program, plugins, say, warn }: DumpOptions): {
  plugin: Plugin;
  dump: Dump;
  file: WatchedFile;
} {
  try {
    const file = new WatchedFile(path, say);
    const readers = plugins.loaded.filter((plugin) => plugin.openDump);
    for (const plugin of readers) {
      const dump = plugin.openDump?.(file, program);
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

/** Makes a thread of each lane that `monitor faults` lists. Returns the first fault in words. */
function showFaults(presentation: Presentation, dump: Dump): string | undefined {
  const descriptions = presentation.devices.flatMap((device, i) => {
    const faults = dump.devices[i]?.faults ?? [];
    for (const fault of faults) device.faulted.set(fault.lane.wave, fault);
    return faults.slice(0, MAX_LISTED_FAULTS).flatMap((fault) => {
      const reason = device.faultReason(fault);
      if (reason) device.threads.pin(Object.assign(device.threads.threadFor(fault.lane), { reason }));
      return reason?.kind === 'signal' ? reason.description : [];
    });
  });
  return descriptions[0];
}

/** A resume ends at once, in words: gdb hangs on one that is not answered, and lldb hangs up on an error. */
function noExecution(presentation: Presentation, threads: () => Thread[], leave: () => void): Execution {
  return {
    resume(plan) {
      const thread = threads().find((each) => plan.actionFor(each));
      if (!thread) throw new TargetError('no-thread', 'the dump has no such thread');
      const focused = presentation.devices.map((device) => device.takeFocus()).find(Boolean);
      if (!focused) Object.assign(thread, { reason: { kind: 'notice', description: 'A core dump cannot run.' } });
      setImmediate(() => presentation.client.stopped(focused ?? { kind: 'thread', thread }));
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
  const presentation = new Presentation(DUMP_PID, host, {}, () => {});
  const hostMemory = { reader: new MemoryReader(host.memory, { pid: DUMP_PID }), write: refuseChange };
  for (const { device } of dump.devices) {
    const guarded = guardDevice(device, {
      lost: (error) => warn(`${device.name} cannot be read from the dump: ${error}`),
    });
    presentation.addDevice(new DeviceModel(plugin, guarded, hostMemory, warn));
  }
  const firstFault = showFaults(presentation, dump);
  file.opened();
  if (firstFault) options.say(firstFault);
  options.say(`lldb finds device code only if it has an executable: start it on ${host.loader.executable(DUMP_PID)}`);

  const idle = new StandInThread(DUMP_PID, 'no kernel was running');
  const threads = (): Thread[] => {
    const lanes = presentation.threads();
    return lanes.length > 0 ? lanes : [idle];
  };
  let hasLeft = false;
  const { devices, settings } = presentation;
  return {
    ...host,
    threads: {
      processes: () => (hasLeft ? [] : host.threads.processes()),
      list: () => (hasLeft ? [] : threads()),
      find: (tid) => (tid === idle.tid ? idle : presentation.findThread(tid)),
    },
    memory: new PresentedMemory(host, presentation),
    commands: deviceCommands({ plugins, settings, devices: () => devices }),
    addressSpaces: namedSpaces([plugin], () => devices),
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

// Core files as a stopped, read-only process: the merged view, over a host and devices that cannot run.

import type { Dump, Plugin } from '../../../../plugins/api';
import { TargetError } from '../../../target/errors';
import { NO_REASON } from '../../../target/stops';
import type { Execution, Files, Memory, Target, Thread } from '../../../target/target';
import type { Presentation } from '../../facade/presentation';
import { explain } from '../../facade/refusals';
import { MAX_LISTED_FAULTS } from '../../monitor/commands';
import { AcceleratedProgram } from '../../program';
import { MergedView } from '../../views/merged-view';
import { createCoreHost, DUMP_PID, NotInDump } from './core-host';
import { describeProcess, type OpenOptions, openDumps } from './open-dumps';
import { remainsOf } from './remains';
import { standInProcess } from './stand-in-process';

const MAX_LISTED_FILES = 8;

/** The plugin finds its dumped devices in the process, as it would find live ones at an attach. */
function offering(plugin: Plugin, devices: Dump['devices']): Plugin {
  const start: Plugin['start'] = (host) => {
    for (const { device } of devices) host.offerDevice(device);
    return { stop() {} };
  };
  return Object.create(plugin, { start: { value: start }, embedded: { value: undefined } });
}

/** Makes a thread of each lane that `monitor faults` lists. Returns the first fault in words. */
function showFaults(presentation: Presentation, dumped: Dump['devices']): string | undefined {
  const descriptions = presentation.devices.flatMap((device, i) => {
    const faults = dumped[i]?.faults ?? [];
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
function noExecution(presentation: Presentation, threads: () => readonly Thread[], leave: () => void): Execution {
  return {
    resume(plan) {
      const resumed = threads().filter((each) => plan.actionFor(each));
      const thread = resumed.find(({ reason }) => reason.kind !== 'none') ?? resumed[0];
      if (!thread) throw new TargetError('no-thread', 'the dump has no such thread');
      const focused = presentation.devices.map((device) => device.takeFocus()).find(Boolean);
      if (!focused) Object.assign(thread, { reason: { kind: 'notice', description: 'A core dump cannot run.' } });
      // lldb would stay on a thread that has a reason of its own.
      for (const other of focused?.kind === 'thread' ? threads().filter((each) => each !== focused.thread) : [])
        Object.assign(other, { reason: NO_REASON });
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

/** Neither client shows the words of a memory error. */
function explaining(memory: Memory, presentation: Presentation): Memory {
  let lastPage = -1n;
  return {
    ...memory,
    read(from, address, length) {
      try {
        return memory.read(from, address, length);
      } catch (error) {
        // A client that is refused tries again for each part.
        if (error instanceof NotInDump && address >> 12n !== lastPage) explain(presentation.settings, error.message);
        lastPage = error instanceof NotInDump ? address >> 12n : lastPage;
        throw error;
      }
    },
  };
}

export function createDumpTarget(options: OpenOptions & { readonly files: Files }): Target {
  const { program, say, warn } = options;
  const { files, process, mapped, dumps } = openDumps(options);
  const ofVendors = dumps.map(({ dump }) => dump);
  const remains = process && mapped && remainsOf(process, mapped, ofVendors, program);
  const host = createCoreHost(remains ?? standInProcess(ofVendors, program), options.files);
  if (process) say(describeProcess(process));
  const problems = mapped?.problems() ?? [];
  for (const problem of problems.slice(0, MAX_LISTED_FILES)) warn(problem);
  if (problems.length > 0)
    warn(
      `${problems.length} of its files have no symbols; --sysroot names a directory with copies of them, and --exe the program`,
    );

  const devicesOf = (plugin: Plugin): Dump['devices'] =>
    dumps.flatMap((each) => (each.plugin === plugin ? each.dump.devices : []));
  const { loaded } = options.plugins;
  const plugins = { ...options.plugins, loaded: loaded.map((plugin) => offering(plugin, devicesOf(plugin))) };
  const view = new MergedView(host, plugins);
  new AcceleratedProgram(DUMP_PID, 'request', host, plugins, view, warn);
  const presentation = view.presentationOf(DUMP_PID) as Presentation;
  const firstFault = showFaults(presentation, loaded.flatMap(devicesOf));
  for (const file of files) file.opened();
  if (firstFault) say(firstFault);
  // A host's signal is mostly the runtime's answer to the device's fault, so that one is the client's first stop.
  const [first] = firstFault ? [] : (remains?.threads ?? []);
  if (first) first.reason = first.signalReason ?? first.reason;
  if (!firstFault && !first?.signalReason && !presentation.blame({ kind: 'start' }) && first)
    first.reason = { kind: 'start' };

  const { target } = view;
  const threads = (): readonly Thread[] => {
    const lanes = presentation.threads();
    return remains || lanes.length === 0 ? target.threads.list() : lanes;
  };
  let hasLeft = false;
  return {
    ...target,
    threads: {
      processes: () => (hasLeft ? [] : target.threads.processes()),
      list: () => (hasLeft ? [] : threads()),
      find: (tid) => target.threads.find(tid),
    },
    memory: explaining(target.memory, presentation),
    loader: { ...target.loader, namesProgram: true },
    watchpoints: undefined,
    execution: noExecution(presentation, threads, () => {
      hasLeft = true;
    }),
    connect(client) {
      hasLeft = false;
      target.connect(client);
    },
  };
}

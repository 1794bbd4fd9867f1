// Reads one process's devices, in a process of its own: CUDA's library serves one job, and any driver may hang or abort.
import { writeFileSync } from 'node:fs';
import { now } from '../../native/clock';
import { native } from '../../native/host-addon';
import type { DeviceFault } from '../../plugins/api';
import { describeFault } from '../accelerator/model/describe-fault';
import type { DeviceModel } from '../accelerator/model/device-model';
import { collectLanes, describeQueue, nameLanes } from '../accelerator/monitor/where';
import type { PluginSet } from '../accelerator/plugin-loader';
import { PluginSession, type PluginSessionOwner } from '../accelerator/plugin-session';
import { createHost } from '../host/host-target';
import type { ProcessSample } from '../report/samples';
import { messageOf } from '../target/errors';

/** A vendor's library may print on the other three. */
export const RESULT_DESCRIPTOR = 3;
/** For the detach, once the time is over. */
export const GRACE_SECONDS = 3;
export const CANNOT_READ = 'its devices cannot be read';
const MAX_FAULTS = 3;

export type DeviceSample = Pick<ProcessSample, 'lanes' | 'notes'>;

/** Returns the way to finish once the device has been let go, since naming frames reads debug information. */
export function sampleDevice(
  model: DeviceModel,
  faults: readonly DeviceFault[],
  progress?: (text: string) => void,
): () => DeviceSample {
  const faultLines = faults.slice(0, MAX_FAULTS).flatMap((fault) => {
    const lane = model.lane(fault.lane);
    return lane ? describeFault(fault, lane) : [];
  });
  const [lanes, queue] = [collectLanes(model, progress), describeQueue(model)];
  return () => ({ lanes: nameLanes(model, lanes), notes: [...faultLines, ...queue()] });
}

/** Returns the faults that were waiting for a debugger. */
function takeState(model: DeviceModel): DeviceFault[] {
  for (const module of model.device.modules()) model.modules.add(module);
  return takeFaults(model);
}

/** Deals with the device's other events. */
export function takeFaults({ device, modules }: DeviceModel): DeviceFault[] {
  return (device.execution?.takeEvents() ?? []).flatMap((event) => {
    if (event.kind === 'module-loaded') modules.add(event.module);
    if (event.kind === 'module-unloaded') modules.remove(event.id);
    if ('acknowledge' in event) event.acknowledge();
    return event.kind === 'fault' ? event : [];
  });
}

export function runDeviceWorker(pid: number, plugins: PluginSet, seconds: number): void {
  // The last resort, inside a driver that does not return. There is then no detach, as when any debugger is killed.
  native.setAlarm(seconds + GRACE_SECONDS);
  const deadline = now() + 1000 * seconds;
  const checkWanted = (): void => {
    // This fails once the command has gone.
    writeFileSync(RESULT_DESCRIPTOR, ' ');
    if (now() > deadline) throw new Error(`that takes more than ${seconds} s; give a longer --timeout`);
  };
  const notes = [...plugins.problems].map(([name, problem]) => `plugin ${name} ${problem}`);
  const warn = (message: string): void => void notes.push(message);
  const host = createHost({ warn() {}, wrapper: [], reservedDescriptors: [], exitedUnattended() {} });
  const models: DeviceModel[] = [];
  const owner: PluginSessionOwner = {
    warn,
    addDevice: (model) => models.push(model),
    removeDevice() {},
    wake() {},
    afterRuntimeHit: () => undefined,
    pluginFailed: ({ name }, problem) => warn(`${CANNOT_READ}: plugin ${name} ${problem}`),
  };
  const sessions = plugins.loaded.map((plugin) => new PluginSession(plugin, pid, host, owner));
  host.observe({
    programStarted() {
      for (const session of sessions) session.start();
    },
    programEnded(_, cause) {
      for (const session of sessions) session.stop(cause === 'detach' ? cause : 'gone');
    },
  });
  const finishers: (() => DeviceSample)[] = [];
  try {
    host.launcher.attach(pid);
    for (const model of models) finishers.push(sampleDevice(model, takeState(model), checkWanted));
    for (const { device } of models) if (device.isGone) warn(`${device.name} was lost while it was read`);
  } catch (error) {
    warn(`${CANNOT_READ}: ${messageOf(error)}`);
  } finally {
    host.shutDown();
  }
  native.setAlarm(0);
  const samples = finishers.map((finish) => finish());
  const result: DeviceSample = {
    lanes: samples.flatMap((each) => each.lanes),
    notes: [...notes, ...samples.flatMap((each) => each.notes)],
  };
  writeFileSync(RESULT_DESCRIPTOR, `${JSON.stringify(result)}\n`);
}

import { NO_CLIENT } from '../target/client';
import type { Host } from '../target/host';
import type { Target } from '../target/target';
import { ApiErrors } from './api-errors';
import type { StoppedDevice } from './dump/write/device-writer';
import type { PluginSet } from './plugin-loader';
import { AcceleratedProgram } from './program';
import { MergedView } from './views/merged-view';
import { SeparateView } from './views/separate-view';
import type { View } from './views/view';

export type DeviceViewName = 'merged' | 'separate';

export interface AcceleratorOptions {
  readonly plugins: PluginSet;
  readonly view: DeviceViewName;
  /** What a client should dial for a device's connection. */
  deviceUrl(): string;
  warn(message: string): void;
}

export interface Targets {
  /** What a host connection serves. */
  readonly target: Target;
  readonly offers: View['offers'];
  /** Those that were running go on by themselves, at the event loop's next turn. */
  suspendDevices(pid: number): StoppedDevice[];
}

/** Runs the plugins in every program of the host. */
export function withAccelerators(host: Host, { plugins, view: name, deviceUrl, warn }: AcceleratorOptions): Targets {
  if (plugins.loaded.length + plugins.problems.size === 0)
    return { target: host, offers: () => [], suspendDevices: () => [] };
  const view = name === 'merged' ? new MergedView(host, plugins) : new SeparateView(host, plugins, deviceUrl);
  const programs = new Map<number, AcceleratedProgram>();
  const apiErrors = new ApiErrors(() => [...programs.values()].flatMap(({ sessions }) => sessions));
  host.observe({
    programStarted(pid, origin) {
      programs.set(pid, new AcceleratedProgram(pid, origin, host, plugins, view, warn));
      apiErrors.apply();
    },
    programWillBeKilled(pid) {
      for (const session of programs.get(pid)?.sessions ?? []) session.prepareForKill();
    },
    programEnded(pid, cause) {
      programs.get(pid)?.end(cause);
      programs.delete(pid);
    },
  });
  const target: Target = {
    ...view.target,
    commands: [...view.target.commands, apiErrors.command],
    connect(client) {
      view.target.connect(client);
      apiErrors.setClient(client);
    },
    disconnect() {
      apiErrors.setClient(NO_CLIENT);
      view.target.disconnect();
    },
  };
  return {
    target,
    offers: () => view.offers(),
    suspendDevices: (pid) => view.devicesOf(pid).map((device) => ({ model: device.model, faults: device.faults() })),
  };
}

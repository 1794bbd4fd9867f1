import type { Host } from '../target/host';
import type { Target } from '../target/target';
import type { PluginSet } from './plugin-loader';
import { AcceleratedProgram } from './program';
import { MergedView } from './views/merged-view';
import { SeparateView } from './views/separate-view';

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
  /** What a further connection serves, if a device is on offer. */
  claimDevice(): Target | undefined;
}

/** Runs the plugins in every program of the host. */
export function withAccelerators(host: Host, { plugins, view: name, deviceUrl, warn }: AcceleratorOptions): Targets {
  if (plugins.loaded.length + plugins.problems.size === 0) return { target: host, claimDevice: () => undefined };
  const view = name === 'merged' ? new MergedView(host, plugins) : new SeparateView(host, plugins, deviceUrl);
  const programs = new Map<number, AcceleratedProgram>();
  host.observe({
    programStarted: (pid, origin) =>
      void programs.set(pid, new AcceleratedProgram(pid, origin, host, plugins, view, warn)),
    programEnded(pid, cause) {
      programs.get(pid)?.end(cause);
      programs.delete(pid);
    },
  });
  return view;
}

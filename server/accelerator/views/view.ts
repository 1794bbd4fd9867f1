import type { Client } from '../../target/client';
import type { ProgramEnd } from '../../target/host';
import type { StopReason } from '../../target/stops';
import type { Target } from '../../target/target';
import type { ShownDevice } from '../facade/shown-device';
import type { DeviceModel } from '../model/device-model';
import type { AcceleratedProgram } from '../program';

/** The client as the host sees it: its stops go through the view. */
export function viaView(client: Client, stopped: Client['stopped']): Client {
  return {
    options: client.options,
    get packetCount() {
      return client.packetCount;
    },
    output: (text) => client.output(text),
    stopped,
  };
}

/** How devices are shown to clients. */
export interface View extends ProgramView {
  /** What a host connection serves. */
  readonly target: Target;
  /** The way to claim each device that is on offer to a further connection, the next one first. */
  offers(): (() => Target)[];
  devicesOf(pid: number): readonly ShownDevice[];
}

/** What a program's plugins report to. */
export interface ProgramView {
  /** Before the plugins start. */
  programStarted(program: AcceleratedProgram): void;
  programEnded(program: AcceleratedProgram, cause: ProgramEnd): void;
  librariesChanged(program: AcceleratedProgram): void;
  addDevice(program: AcceleratedProgram, model: DeviceModel): void;
  removeDevice(program: AcceleratedProgram, model: DeviceModel): void;
  /** A plugin has events. */
  wake(): void;
  /** After the server has handled a runtime breakpoint: the reason to show the user a stop, if there is one. */
  afterRuntimeHit(): StopReason | undefined;
}

import type { ProgramEnd } from '../../target/host';
import type { StopReason } from '../../target/stops';
import type { Target } from '../../target/target';
import type { DeviceState } from '../device/device-state';
import type { AcceleratedProgram } from '../program';

/** How devices are shown to clients. */
export interface View {
  /** What a host connection serves. */
  readonly target: Target;
  /** What a further connection serves, if a device is on offer. */
  claimDevice(): Target | undefined;
  /** Before the plugins start. */
  programStarted(program: AcceleratedProgram): void;
  programEnded(program: AcceleratedProgram, cause: ProgramEnd): void;
  librariesChanged(program: AcceleratedProgram): void;
  addDevice(program: AcceleratedProgram, state: DeviceState): void;
  removeDevice(program: AcceleratedProgram, state: DeviceState): void;
  /** A plugin has events. */
  wake(): void;
  /** After the server has handled a runtime breakpoint: the reason to show the user a stop, if there is one. */
  afterRuntimeHit(): StopReason | undefined;
}

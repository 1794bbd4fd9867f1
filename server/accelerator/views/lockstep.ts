// Keeps a host and its devices in step when each has a connection of its own, so that no client waits for ever.
import type { HostExecution } from '../../target/host';
import type { StopReason } from '../../target/stops';
import type { DeviceTarget } from './device-target';

/** A client stops and resumes many times within one `next`. Only a stop that lasts is one that the user sees. */
const SETTLE_MS = 100;
const TICK_MS = 250;
/** How long one side may wait for the other, which its client holds, before it is stopped to say so. */
const WAITING_TICKS = 4;
/** Longer for a device that has had no work yet: the user may well be on the way to resume the host. */
const FIRST_WAIT_TICKS = 40;

export interface LockstepOwner {
  devices(): readonly DeviceTarget[];
  /** One client has both connections, and may be blocked in a command on either. */
  readonly isPaired: boolean;
  /** Ends the host client's resume. */
  stopHost(device: DeviceTarget): void;
}

const IDLE: StopReason = {
  kind: 'notice',
  description: 'The device is idle, and the host is stopped. Continue the host.',
};

export class Lockstep {
  private hold?: { readonly release: () => void; readonly timer: NodeJS.Timeout };
  private watch?: NodeJS.Timeout;
  private readonly hadWork = new WeakSet<DeviceTarget>();

  constructor(
    private readonly host: HostExecution,
    private readonly owner: LockstepOwner,
  ) {}

  /** The host stops with the device at once. Its client is told only if the stop lasts. */
  deviceStopped(device: DeviceTarget): void {
    if (this.host.isResumed && !this.hold) {
      const timer = setTimeout(() => this.owner.stopHost(device), SETTLE_MS);
      this.hold = { release: this.host.hold(), timer };
    }
    this.restartWatch();
  }

  deviceResumed(device: DeviceTarget): void {
    if (device.isBusy) this.hadWork.add(device);
    else this.hadWork.delete(device);
    this.changed();
  }

  /** Either side has been resumed, or the host has stopped. */
  changed(): void {
    clearTimeout(this.hold?.timer);
    this.hold?.release();
    this.hold = undefined;
    this.restartWatch();
  }

  private restartWatch(): void {
    clearInterval(this.watch);
    const hostRuns = this.host.isResumed;
    const isOutOfStep = (device: DeviceTarget): boolean =>
      device.hasClient && !device.hasEnded && (hostRuns ? device.isHeld : this.owner.isPaired && !device.isHeld);
    const devices = this.owner.devices().filter(isOutOfStep);
    if (devices.length === 0) return;
    let ticks = 0;
    this.watch = setInterval(() => {
      const stuck = devices.find((device) => isOutOfStep(device) && device.isBusy === hostRuns);
      ticks = stuck ? ticks + 1 : 0;
      if (!stuck || ticks < (hostRuns || this.hadWork.has(stuck) ? WAITING_TICKS : FIRST_WAIT_TICKS)) return;
      if (hostRuns) this.owner.stopHost(stuck);
      else stuck.stopFor(IDLE);
    }, TICK_MS).unref();
  }
}

// Keeps a host and its devices in step when each has a connection of its own, so that no client waits for ever.
import type { Client } from '../../target/client';
import type { HostExecution } from '../../target/host';
import type { StopReason } from '../../target/stops';
import type { DeviceTarget } from './device-target';

const TICK_MS = 250;
/**
 * How long one side waits for the other after that side's client last sent a packet. A client stops and resumes many
 * times for a `next` or a false condition, and only a stop that it falls silent at is one that the user sees.
 */
const SILENT_TICKS = 4;
/** Longer for a device that has had no work yet: the user may well be on the way to resume the host. */
const FIRST_WAIT_TICKS = 40;

export interface LockstepOwner {
  devices(): readonly DeviceTarget[];
  readonly client: Client;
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
  private release?: () => void;
  private watch?: NodeJS.Timeout;
  private readonly hadWork = new WeakSet<DeviceTarget>();

  constructor(
    private readonly host: HostExecution,
    private readonly owner: LockstepOwner,
  ) {}

  /** The host stops with the device at once. Its client is told only if the stop lasts. */
  deviceStopped(): void {
    if (this.host.isResumed) this.release ??= this.host.hold();
    this.restartWatch();
  }

  deviceResumed(device: DeviceTarget): void {
    if (device.isBusy) this.hadWork.add(device);
    else this.hadWork.delete(device);
    this.changed();
  }

  /** Either side has been resumed, or the host has stopped. */
  changed(): void {
    this.release?.();
    this.release = undefined;
    this.restartWatch();
  }

  private restartWatch(): void {
    clearInterval(this.watch);
    const hostRuns = this.host.isResumed;
    const isOutOfStep = (device: DeviceTarget): boolean =>
      device.hasClient && !device.hasEnded && (hostRuns ? device.isHeld : this.owner.isPaired && !device.isHeld);
    const devices = this.owner.devices().filter(isOutOfStep);
    if (devices.length === 0 && !this.release) return;
    const holders = hostRuns
      ? this.owner.devices().map(({ presentation }) => presentation.client)
      : [this.owner.client];
    const countPackets = (): number => holders.reduce((sum, { packetCount }) => sum + packetCount, 0);
    let [ticks, packets] = [0, countPackets()];
    this.watch = setInterval(() => {
      const waiting = devices.find((device) => isOutOfStep(device) && device.isBusy === hostRuns);
      const stuck = waiting ?? (this.release && (devices[0] ?? this.owner.devices()[0]));
      ticks = stuck && packets === countPackets() ? ticks + 1 : 0;
      packets = countPackets();
      if (!stuck || ticks < (hostRuns || this.hadWork.has(stuck) ? SILENT_TICKS : FIRST_WAIT_TICKS)) return;
      if (hostRuns) this.owner.stopHost(stuck);
      else stuck.stopFor(IDLE);
    }, TICK_MS).unref();
  }
}

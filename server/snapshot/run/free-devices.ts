// The devices of a job that has no client. They run freely, until a wave faults.
import type { DeviceFault } from '../../../plugins/api';
import type { StoppedDevice } from '../../accelerator/dump/write/device-writer';
import type { DeviceModel } from '../../accelerator/model/device-model';
import { takeFaults } from '../device-worker';

interface Running {
  readonly pid: number;
  readonly model: DeviceModel;
  /** Those that its runtime has not been given yet. */
  readonly faults: DeviceFault[];
}

export class FreeDevices {
  private devices: Running[] = [];
  private isPollDue = false;

  /** The runtime gets the fault when `faulted` is over. */
  constructor(private readonly faulted: (pid: number) => Promise<void>) {}

  add(pid: number, model: DeviceModel): void {
    for (const module of model.device.modules()) model.modules.add(module);
    this.devices.push({ pid, model, faults: [] });
    this.wake();
  }

  remove(model: DeviceModel): void {
    this.devices = this.devices.filter((device) => device.model !== model);
  }

  wake(): void {
    if (this.isPollDue) return;
    this.isPollDue = true;
    setImmediate(() => this.poll());
  }

  /** They go on at the event loop's next turn. */
  suspend(pid: number): StoppedDevice[] {
    const own = this.devices.filter((device) => device.pid === pid);
    for (const { model, faults } of own) {
      model.device.execution?.suspend();
      for (const fault of takeFaults(model)) faults.push(fault);
    }
    this.wake();
    return own;
  }

  private async poll(): Promise<void> {
    this.isPollDue = false;
    for (const { pid, model, faults } of this.devices) {
      const { device } = model;
      for (const fault of takeFaults(model)) faults.push(fault);
      if (faults.length > 0) await this.faulted(pid);
      // The first may end the whole launch.
      for (const { lane } of faults.splice(0)) if (device.wave(lane.wave)) device.execution?.deliverFault(lane.wave);
      if (device.isRunning) continue;
      model.forget('all');
      device.execution?.resume('all');
    }
  }
}

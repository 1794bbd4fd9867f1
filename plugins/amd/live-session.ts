// The library attached to a running program, from the first sign of its runtime to the detach.
import { Socket } from 'node:net';
import type { HostProgram, PluginInstance } from '../api';
import { mappedRanges } from '../common/mapped-ranges';
import { STATUS } from './constants';
import { openDbgapi, unless } from './dbgapi';
import { AmdDevice } from './device';
import { Execution } from './execution';
import { GpuProcess } from './gpu-process';

/** The library only hands it back to us. */
const ANY_THREAD = 1;

export class LiveSession implements PluginInstance {
  private readonly process: GpuProcess;
  private readonly runtimeBreakpoints = new Map<number, () => void>();
  private execution?: Execution;
  private notifier?: Socket;

  constructor(private readonly host: HostProgram) {
    this.process = new GpuProcess(openDbgapi(), {
      subject: host.pid,
      read: (address, length) => host.readMemory(address, length),
      write: (address, bytes) => host.writeMemory(address, bytes),
      insertBreakpoint: (id, address) => {
        const hit = (): void => this.codeChanged(id);
        this.runtimeBreakpoints.set(
          id,
          host.addBreakpoint({ location: { address }, symbols: [], offersDevice: false, hit }),
        );
      },
      removeBreakpoint: (id) => {
        this.runtimeBreakpoints.get(id)?.();
        this.runtimeBreakpoints.delete(id);
      },
    });
  }

  offerDevice(): void {
    const { host, process } = this;
    const device = new AmdDevice(process, (message) => host.warn(message));
    const execution = new Execution(device, () => host.wake());
    this.execution = device.execution = execution;
    // The runtime maps it for the host through the GPU's render node. What it maps of /dev/kfd is registers.
    device.globalMemory = () => mappedRanges(host.pid, /.* \/dev\/dri\/renderD\d+$/);
    const askForPrecision = (): boolean => {
      process.api.call('set_memory_precision', process.handle, 1);
      return true;
    };
    device.isPrecise = unless(STATUS.notSupported, askForPrecision) ?? false;
    // Modules that are there now are listed, and do not come as events.
    device.code.refresh();
    execution.suspend();
    this.notifier = new Socket({ fd: process.api.addon.duplicate(execution.notifier), writable: false });
    this.notifier.on('data', () => execution.poll()).on('error', () => execution.poll());
    host.offerDevice(device);
  }

  stop(cause: 'detach' | 'gone' | 'failed'): void {
    const { execution, process } = this;
    this.notifier?.destroy();
    execution?.abandon();
    try {
      // A wave that has just trapped must be put back before its breakpoint goes.
      if (cause !== 'gone' && !process.api.failure) execution?.suspend();
    } finally {
      // Not through the library, which may be what has failed.
      const planted = cause === 'gone' ? [] : (execution?.breakpoints.saved ?? []);
      for (const [address, bytes] of planted) this.host.writeMemory(address, bytes);
      process.detach();
    }
  }

  /** The runtime calls a function of no effect before and after each change to its list of code objects. */
  private codeChanged(breakpoint: number): void {
    this.process.api.result('report_breakpoint_hit', breakpoint, ANY_THREAD);
    this.execution?.poll();
  }
}

// A function that the client calls on the host. A device's stop would abort it, so the devices' events wait until it ends.
import { AT, auxvEntry } from '../../../debuginfo/auxv';
import { unlessGone } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import { wordValue } from '../../target/registers';
import type { Target } from '../../target/target';
import type { Freedom } from '../control/terms';
import type { Presentation } from '../facade/presentation';

const HOLD_MS = 500;
const HINT_MS = 5000;
const HINT = 'accel-server: this call may be waiting for a wave that has stopped. Interrupt it and continue to see.';

export class HostCall {
  /** Devices are held at first, and then run in case the function waits for them. */
  freedom: Freedom = 'none';
  private timers: NodeJS.Timeout[] = [];

  private constructor(
    private readonly presentation: Presentation,
    private readonly returnAddress: bigint,
  ) {}

  /** A called function returns to a breakpoint on the stack (gdb), or at the program's entry point (lldb). */
  static startingIn(presentation: Presentation, { threads, memory, loader }: Target): HostCall | undefined {
    const { pid, devices, breakpoints } = presentation;
    if (devices.every(({ model }) => model.device.launches().length === 0)) return undefined;
    const reader = new MemoryReader(memory, { pid });
    for (const thread of threads.list()) {
      const top = thread.pid === pid ? unlessGone(() => thread.registers.read('rsp')) : undefined;
      const address = top && unlessGone(() => reader.word(wordValue(top)));
      if (!top || !address || !breakpoints.onHost.has(address)) continue;
      const isOnStack = memory.region(pid, address).start === memory.region(pid, wordValue(top)).start;
      if (isOnStack || address === auxvEntry(loader.auxv(pid), AT.entry)) return new HostCall(presentation, address);
    }
    return undefined;
  }

  get isOver(): boolean {
    return !this.presentation.breakpoints.onHost.has(this.returnAddress);
  }

  resumed(): void {
    const { presentation } = this;
    const release = (): void => {
      this.freedom = 'quiet';
      presentation.wake();
    };
    const hint = (): void => {
      if (presentation.devices.some(({ driver }) => driver.hasEventsBesides())) presentation.tell(HINT);
    };
    this.timers.push(setTimeout(release, HOLD_MS), setTimeout(hint, HINT_MS));
  }

  stopped(): void {
    for (const timer of this.timers.splice(0)) clearTimeout(timer);
  }
}

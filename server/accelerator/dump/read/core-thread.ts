import { describeFault } from '../../../linux/describe-fault';
import { GENERAL } from '../../../linux/x86-64/user-registers';
import type { FloatRegister } from '../../../linux/x86-64/xsave-area';
import { TargetError } from '../../../target/errors';
import { type Registers, wordValue } from '../../../target/registers';
import { NO_REASON, type StopReason } from '../../../target/stops';
import type { Thread } from '../../../target/target';
import type { CoreThread } from '../format/linux-notes';
import type { SavedThread } from '../format/manifest';
import { refuseChange } from './core-host';

const SIGINFO_SIZE = 128;

export class DumpedThread implements Thread, Registers {
  readonly tid: number;
  readonly registers: Registers = this;
  readonly isRunning = false;
  readonly write = refuseChange;
  readonly save = refuseChange;
  reason: StopReason = NO_REASON;

  constructor(
    readonly pid: number,
    private readonly notes: CoreThread & Omit<SavedThread, 'tid'>,
    private readonly floats: ReadonlyMap<string, FloatRegister>,
  ) {
    this.tid = notes.tid;
  }

  get pc(): bigint {
    return wordValue(this.read('rip') ?? Buffer.alloc(0));
  }

  get signalInfo(): Thread['signalInfo'] {
    const read = (): Buffer => {
      if (!this.notes.signalInfo) throw new TargetError('refused', 'the dump has no signal of this thread');
      return Buffer.concat([this.notes.signalInfo], SIGINFO_SIZE);
    };
    return { read, write: refuseChange };
  }

  /** Undefined unless it had a signal. */
  get signalReason(): StopReason | undefined {
    const { signal, signalInfo } = this.notes;
    const description = signalInfo && describeFault(Buffer.concat([signalInfo], SIGINFO_SIZE));
    return signal ? { kind: 'signal', signal, description } : undefined;
  }

  name(): string {
    return this.notes.name;
  }

  read(key: string): Buffer | undefined {
    const { general, floats, knownRegisters } = this.notes;
    if (knownRegisters && !knownRegisters.includes(key)) return undefined;
    const place = GENERAL.get(key);
    return place
      ? general.subarray(place.offset, place.offset + place.size)
      : floats && this.floats.get(key)?.read(floats);
  }
}

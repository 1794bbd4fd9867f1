// A thread that wears x86-64 registers and is no x86-64 thread.
import type { Plugin } from '../../../plugins/api';
import type { Dialect } from '../../clients/profile';
import { TargetError } from '../../target/errors';
import { type RegisterInfo, type Registers, wordBytes, wordValue } from '../../target/registers';
import { NO_REASON, type StopReason } from '../../target/stops';
import type { Thread } from '../../target/target';
import { x86Layout } from '../../target/x86-64-layout';
import { FOCUS_FIELDS } from './builtins';
import { IDLE_PC, parseWindow, stackPointer } from './windows';

/** lldb matches names without case, so without this a device's R8 would be the host's r8. */
export const REGISTER_PREFIX = 'gpu_';
const DEVICE_REGISTER_SET = { gdb: 'org.accel-server.device', lldb: 'Device Registers' };
const GENERAL_REGISTER = /^r([a-d]x|[sd]i|bp|\d+)$/;

export function deviceRegisterLayout(plugins: readonly Plugin[], dialect: Dialect): RegisterInfo[] {
  if (plugins.length === 0) return [];
  const set = DEVICE_REGISTER_SET[dialect];
  const focus = FOCUS_FIELDS.map(({ name, size }) => ({ name, size, type: 'integer' }));
  const own = plugins.flatMap(({ registers }) =>
    registers.map((each) => ({ ...each, name: REGISTER_PREFIX + each.name })),
  );
  const byName = new Map([...focus, ...own].map((each) => [each.name, each]));
  return [...byName.values()].map(({ name, size, type }) => {
    const typeName = type === 'float' ? 'ieee_single' : `uint${8 * size}`;
    return { name, key: name, size, type: typeName, set, onDemand: true };
  });
}

const FIXED_VALUES: Readonly<Record<string, bigint>> = {
  cs: 0x33n,
  cs64: 0x33n,
  eflags: 0x202n,
  rflags: 0x202n,
  orig_rax: -1n,
};
let cpuRegisterSizes: Map<string, number> | undefined;

function cpuRegisterSize(key: string): number | undefined {
  // A stop needs no other, and the layouts take a millisecond to make.
  if (GENERAL_REGISTER.test(key)) return 8;
  const everything = { avx: true, avx512: true, protectionKeys: true };
  cpuRegisterSizes ??= new Map(
    [...x86Layout('gdb', everything), ...x86Layout('lldb', everything)].map((info) => [info.key, info.size]),
  );
  return cpuRegisterSizes.get(key);
}

/** Above any tid that Linux gives out. */
let lastTid = 5_000_000;

export abstract class FacadeThread implements Thread, Registers {
  readonly registers: Registers = this;
  reason: StopReason = NO_REASON;
  isRunning = false;
  /**
   * In non-stop mode gdb steps past a breakpoint by copying the instruction elsewhere, moving the pc there, and moving
   * it back afterwards. The lane steps in place, and its pc is shown this far off meanwhile.
   */
  private displacement = 0n;

  constructor(
    readonly pid: number,
    private readonly allowsDisplacement: (to: bigint) => boolean,
    readonly tid: number = ++lastTid,
  ) {}

  abstract name(): string;
  protected abstract get shownPc(): bigint;
  protected abstract get stackPointer(): bigint;

  get pc(): bigint {
    return this.shownPc + this.displacement;
  }

  get isDisplaced(): boolean {
    return this.displacement !== 0n;
  }

  read(key: string): Buffer | undefined {
    if (key === 'rip') return wordBytes(this.pc);
    if (key === 'rsp') return wordBytes(this.stackPointer);
    const size = cpuRegisterSize(key);
    return size === undefined ? undefined : wordBytes(FIXED_VALUES[key] ?? 0n, size);
  }

  write(key: string, bytes: Buffer): void {
    if (this.read(key)?.equals(bytes)) return;
    const value = wordValue(bytes);
    if (key !== 'rip' || (value !== this.shownPc && (parseWindow(value) || !this.allowsDisplacement(value))))
      throw refusal();
    this.displacement = value - this.shownPc;
  }

  save(): never {
    throw refusal();
  }
}

function refusal(): TargetError {
  return new TargetError('refused', 'a device thread cannot jump, return early or call a function');
}

/** Speaks for a device that has no thread to speak with: to announce a module, or while it is idle. */
export class StandInThread extends FacadeThread {
  shownPc: bigint = IDLE_PC;
  /** The value of every general register. */
  generalRegisters = 0n;
  protected readonly stackPointer: bigint = stackPointer(0, 1);

  constructor(
    pid: number,
    private readonly label: string,
  ) {
    super(pid, () => true);
  }

  name(): string {
    return this.label;
  }

  override read(key: string): Buffer | undefined {
    return GENERAL_REGISTER.test(key) ? wordBytes(this.generalRegisters) : super.read(key);
  }
}

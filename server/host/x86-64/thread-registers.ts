import { native } from '../../../native/host-addon';
import { GENERAL, type GeneralRegister, OFFSET, WORDS } from '../../linux/x86-64/user-registers';
import { TargetError } from '../../target/errors';
import { type RegisterInfo, type Registers, wordBytes } from '../../target/registers';
import { check, PTRACE, ptrace } from '../ptrace';
import { sleepingRegisters } from '../stuck-thread';
import { runsOf } from './register-runs';
import { CPU, FLOAT_REGISTER_SET, floatRegister, MAX_AREA_SIZE } from './xsave';

const CODE_SEGMENT_64 = 0x33n;
const SHADOW_STACK_POINTER = 'pl3_ssp';
const NT_X86_SHSTK = 0x204;
const floatScratch = Buffer.alloc(MAX_AREA_SIZE);

interface RegisterOwner {
  readonly tid: number;
  /** It was asked to stop, and has not. */
  readonly isStuck: boolean;
  /** Whether the client sees `orig_rax`, and so cancels a system call's restart itself. */
  readonly clientManagesRestart: boolean;
  /** Comes before each change that a client makes. */
  noteEdit(): void;
}

/** Read once for each stop. Writes go straight to the kernel, so that it can refuse them. */
export class ThreadRegisters implements Registers {
  private readonly words = Buffer.allocUnsafe(8 * WORDS.length);
  private wordsAreCurrent = false;
  private digits?: string;
  private floatArea?: Buffer;

  readonly tid: number;

  constructor(private readonly owner: RegisterOwner) {
    this.tid = owner.tid;
  }

  get pc(): bigint {
    return (this.owner.isStuck ? sleepingRegisters(this.tid)?.pc : undefined) ?? this.get('rip');
  }

  get is64Bit(): boolean {
    return this.get('cs') === CODE_SEGMENT_64;
  }

  forget(): void {
    this.wordsAreCurrent = false;
    this.floatArea = this.digits = undefined;
  }

  get(name: GeneralRegister): bigint {
    return this.general().readBigUInt64LE(OFFSET[name]);
  }

  set(name: GeneralRegister, value: bigint): void {
    this.poke(OFFSET[name], BigInt.asUintN(64, value));
  }

  read(key: string): Buffer | undefined {
    if (this.owner.isStuck) return this.readAsleep(key);
    const place = GENERAL.get(key);
    if (place) return this.general().subarray(place.offset, place.offset + place.size);
    if (key === SHADOW_STACK_POINTER) return this.readShadowStackPointer();
    return floatRegister(key)?.read(this.floats());
  }

  readHex(key: string): string | undefined {
    const place = GENERAL.get(key);
    if (!place || this.digits === undefined) {
      if (!place || this.owner.isStuck) return this.read(key)?.toString('hex');
      this.digits = this.general().toString('hex');
    }
    return this.digits.slice(2 * place.offset, 2 * (place.offset + place.size));
  }

  readAllHex(infos: readonly RegisterInfo[], other: (info: RegisterInfo) => string): string {
    if (this.owner.isStuck) return infos.map(other).join('');
    const areas = { general: this.general().toString('hex'), float: this.floats().toString('hex') };
    let digits = '';
    for (const run of runsOf(infos))
      digits += typeof run === 'string' ? run : 'area' in run ? areas[run.area].slice(run.start, run.end) : other(run);
    return digits;
  }

  write(key: string, bytes: Buffer): void {
    if (this.owner.isStuck) throw new TargetError('running', `thread ${this.tid} could not be stopped`);
    const current = this.read(key);
    if (!current) throw new TargetError('refused', `a host thread has no register ${key}`);
    if (current.equals(bytes)) return;
    this.owner.noteEdit();
    const place = GENERAL.get(key);
    if (place) {
      const word = wordBytes(0n);
      bytes.copy(word);
      this.poke(place.offset, word.readBigUInt64LE());
      // The kernel would move the new pc back, to restart the system call that the thread was in.
      if (key === 'rip' && !this.owner.clientManagesRestart) this.set('orig_rax', -1n);
      // It may also have dropped some bits.
      this.wordsAreCurrent = false;
    } else if (key === SHADOW_STACK_POINTER) this.storeSet(NT_X86_SHSTK, bytes);
    else {
      const area = this.floats();
      floatRegister(key)?.write(area, bytes);
      this.storeFloats(area);
    }
  }

  save(): () => void {
    const restore = this.snapshot();
    return () => {
      this.owner.noteEdit();
      restore();
    };
  }

  /** As `save`, for the server's own use. */
  snapshot(): () => void {
    const words = Buffer.from(this.general());
    const floats = Buffer.from(this.floats());
    const shadowStackPointer = this.readShadowStackPointer();
    return () => {
      this.forget();
      check(ptrace(PTRACE.setRegisters, this.tid, 0, words), this.tid);
      this.storeFloats(floats);
      if (shadowStackPointer) this.storeSet(NT_X86_SHSTK, shadowStackPointer);
    };
  }

  /** Undefined unless the thread has switched its shadow stack on. */
  private readShadowStackPointer(): Buffer | undefined {
    if (!CPU.shadowStack) return undefined;
    const bytes = wordBytes(0n);
    return native.transferRegisterSet(PTRACE.getRegisterSet, this.tid, NT_X86_SHSTK, bytes) < 0 ? undefined : bytes;
  }

  private readAsleep(key: string): Buffer | undefined {
    const known = key === 'rip' || key === 'rsp' ? sleepingRegisters(this.tid) : undefined;
    return known && wordBytes(key === 'rip' ? known.pc : known.sp);
  }

  private poke(offset: number, value: bigint): void {
    check(ptrace(PTRACE.pokeUser, this.tid, offset, value), this.tid);
    this.words.writeBigUInt64LE(value, offset);
    this.digits = undefined;
  }

  private general(): Buffer {
    if (this.wordsAreCurrent) return this.words;
    check(ptrace(PTRACE.getRegisters, this.tid, 0, this.words), this.tid);
    this.wordsAreCurrent = true;
    return this.words;
  }

  private floats(): Buffer {
    if (!this.floatArea) {
      const size = native.transferRegisterSet(PTRACE.getRegisterSet, this.tid, FLOAT_REGISTER_SET, floatScratch);
      this.floatArea = Buffer.from(floatScratch.subarray(0, check(size, this.tid)));
    }
    return this.floatArea;
  }

  private storeFloats(area: Buffer): void {
    this.floatArea = undefined;
    this.storeSet(FLOAT_REGISTER_SET, area);
  }

  private storeSet(set: number, bytes: Buffer): void {
    check(native.transferRegisterSet(PTRACE.setRegisterSet, this.tid, set, bytes), this.tid);
  }
}

// What the library knows of one GPU model: registers, address spaces and instructions.
import { ARCHITECTURE, DEPENDENCE, INSTRUCTION_BARRIER, REGISTER, SPACE, STATUS } from './constants';
import { type Dbgapi, numberIn, unless, wordBuffer } from './dbgapi';

export interface Register {
  readonly handle: number;
  readonly name: string;
  /** Of all lanes' parts together. */
  readonly size: number;
  readonly dwarf?: number;
}

export interface Space {
  readonly handle: number;
  readonly name: string;
  readonly dwarf: bigint;
  readonly addressSize: number;
}

const VOP3 = { encoding: 0b110101, size: 8, lastOperandsAt: [18, 9], operandMask: 0x1ff, constantZero: 0x80 };

const known = new WeakMap<Dbgapi, Map<number, Architecture>>();

export class Architecture {
  readonly name: string;
  readonly breakpoint: Buffer;
  /** How far past a breakpoint a wave stops. */
  readonly pcAdjustment: bigint;
  readonly instructionAlignment: number;
  readonly largestInstruction: number;
  readonly spaces: readonly Space[];
  /** A name has several where it depends on the wave's size, or on how many registers the wave has. */
  readonly registersByName = new Map<string, Register[]>();
  readonly registersByNumber = new Map<number, Register>();

  static of(api: Dbgapi, handle: number): Architecture {
    const all = known.get(api) ?? new Map<number, Architecture>();
    const architecture = all.get(handle) ?? new Architecture(api, handle);
    known.set(api, all.set(handle, architecture));
    return architecture;
  }

  /** `flags` are those of a code object's ELF header. */
  static ofElf(api: Dbgapi, flags: number): Architecture {
    return Architecture.of(api, api.result('get_architecture', flags & 0xff));
  }

  private constructor(
    private readonly api: Dbgapi,
    private readonly handle: number,
  ) {
    const number = (query: number): number => api.number('architecture', handle, query);
    this.name = api.text('architecture', handle, ARCHITECTURE.name).replace(/.*--/, '');
    this.breakpoint = api.take(
      api.word('architecture', handle, ARCHITECTURE.breakpoint),
      number(ARCHITECTURE.breakpointSize),
    );
    this.pcAdjustment = BigInt(number(ARCHITECTURE.pcAdjustment));
    this.instructionAlignment = number(ARCHITECTURE.instructionAlignment);
    this.largestInstruction = number(ARCHITECTURE.largestInstruction);
    this.spaces = api.list('architecture_address_space_list', handle).map((space) => ({
      handle: space,
      name: api.text('address_space', space, SPACE.name),
      dwarf: api.word('address_space', space, SPACE.dwarf),
      addressSize: api.number('address_space', space, SPACE.addressSize) / 8,
    }));
    for (const id of api.list('architecture_register_list', handle)) {
      const register: Register = {
        handle: id,
        name: api.text('register', id, REGISTER.name),
        size: api.number('register', id, REGISTER.size),
        dwarf: unless(STATUS.notAvailable, () => api.number('register', id, REGISTER.dwarf)),
      };
      this.registersByName.set(register.name, [...(this.registersByName.get(register.name) ?? []), register]);
      if (register.dwarf !== undefined) this.registersByNumber.set(register.dwarf, register);
    }
  }

  space(name: string): Space {
    const space = this.spaces.find((candidate) => candidate.name === name);
    if (!space) throw new Error(`${this.name} has no address space named ${name}`);
    return space;
  }

  /** The space whose aperture holds a generic pointer. Undefined for global memory. Newer libraries ask a wave's GPU. */
  apertureOf(pointer: bigint, process: number, wave: number): Space | undefined {
    const owner = this.api.has('address_dependency', '0.79') ? [process, wave] : [];
    const dependence = this.api.result('address_dependency', ...owner, this.space('generic').handle, pointer);
    if (dependence === DEPENDENCE.lane) return this.space('private_lane');
    return dependence === DEPENDENCE.workgroup ? this.space('local') : undefined;
  }

  /** Undefined for bytes that are no instruction. */
  disassemble(address: bigint, code: Buffer): { size: number; text: string } | undefined {
    return this.decode(address, code) ?? this.decode(address, this.withZeroedUnusedOperands(code));
  }

  /**
   * The start of `code`, in an encoding that the library can read. From gfx10 on, clang 24 fills the unused operands of
   * a long vector instruction with the constant 0, where older disassemblers want zero bits.
   */
  withZeroedUnusedOperands(code: Buffer): Buffer {
    const copy = Buffer.from(code.subarray(0, this.largestInstruction));
    if (copy.length < VOP3.size || copy.readUInt32LE() >>> 26 !== VOP3.encoding) return copy;
    for (const shift of VOP3.lastOperandsAt) {
      const operands = copy.readUInt32LE(4);
      if (((operands >> shift) & VOP3.operandMask) !== VOP3.constantZero || this.decode(0n, copy)) break;
      copy.writeUInt32LE((operands ^ (VOP3.constantZero << shift)) >>> 0, 4);
    }
    return copy;
  }

  private decode(address: bigint, code: Buffer): { size: number; text: string } | undefined {
    const [size, text] = [wordBuffer(Math.min(code.length, this.largestInstruction)), wordBuffer()];
    if (code.length === 0) return undefined;
    return unless(STATUS.illegalInstruction, () => {
      this.api.call('disassemble_instruction', this.handle, address, size, code, text, null, null);
      return { size: numberIn(size), text: this.api.take(text.readBigUInt64LE()).toString().trim() };
    });
  }

  /** As `Device.disassemble`. */
  instructionAt(address: bigint, code: Buffer): { size: number; text: string } {
    return this.disassemble(address, code) ?? { size: this.instructionAlignment, text: '(illegal)' };
  }

  isBarrier(address: bigint, code: Buffer): boolean {
    const kind = wordBuffer();
    unless(STATUS.illegalInstruction, () =>
      this.api.call('classify_instruction', this.handle, address, wordBuffer(code.length), code, kind, null, null),
    );
    return numberIn(kind) === INSTRUCTION_BARRIER;
  }
}

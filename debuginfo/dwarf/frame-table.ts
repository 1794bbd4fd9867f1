// Call frame information, from .debug_frame or .eh_frame.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { countLeading, RangeTable } from '../range-table';
import { CFA } from './constants';
import { decodeExpression, type ExpressionUnit } from './expression-codec';
import { contains, type Expression, type Range } from './model';

export type RegisterRule =
  | { readonly kind: 'undefined' | 'same' }
  | { readonly kind: 'at-offset' | 'is-offset'; readonly offset: bigint }
  | { readonly kind: 'in-register'; readonly number: number }
  | { readonly kind: 'at-expression' | 'is-expression'; readonly expression: Expression };

/** How to find the caller's registers at one pc. */
export interface FrameRules {
  cfa?:
    | { readonly register: number; readonly offset: bigint; readonly space?: bigint }
    | { readonly expression: Expression };
  readonly registers: Map<number, RegisterRule>;
  readonly returnColumn: number;
  /** The caller was interrupted at its pc, and has made no call. */
  readonly isSignalFrame?: boolean;
}

interface Common {
  readonly codeAlignment: bigint;
  readonly dataAlignment: bigint;
  readonly returnColumn: number;
  readonly pointerEncoding: number;
  readonly hasAugmentationData: boolean;
  readonly isSignalFrame: boolean;
  readonly instructions: Buffer;
}

interface Description extends Range {
  readonly common: Common;
  readonly instructions: Buffer;
}

const POINTER = { absolute: 0x00, uleb: 0x01, sleb: 0x09, signed: 0x08, pcRelative: 0x10 };
const NO_UNIT: ExpressionUnit = { addressSize: 8, indexedAddress: () => 0n, baseType: () => undefined };

function readPointer(reader: ByteReader, encoding: number, sectionAddress: bigint): bigint {
  const base = (encoding & 0x70) === POINTER.pcRelative ? sectionAddress + BigInt(reader.position) : 0n;
  const format = encoding & 0xf;
  if (format === POINTER.uleb || format === POINTER.sleb) return base + reader.bigLeb(format === POINTER.sleb);
  const size = format === POINTER.absolute ? 8 : 1 << ((format & 7) - 1);
  return BigInt.asUintN(64, base + (format & POINTER.signed ? reader.signed(size) : reader.unsigned(size)));
}

function readCommon(entry: ByteReader): Common {
  const { body, offsetSize } = entry.unit();
  body.skip(offsetSize);
  const [version, augmentation] = [body.u8(), body.string()];
  if (version >= 4) body.skip(2);
  const [codeAlignment, dataAlignment] = [body.bigLeb(false), body.bigLeb(true)];
  const returnColumn = version === 1 ? body.u8() : body.uleb();
  const hasAugmentationData = augmentation.startsWith('z');
  const data = body.take(hasAugmentationData ? body.uleb() : 0);
  let pointerEncoding = POINTER.absolute;
  for (const letter of hasAugmentationData ? augmentation : '') {
    if (letter === 'R') pointerEncoding = data.u8();
    if (letter === 'P') readPointer(data, data.u8(), 0n);
    if (letter === 'L') data.skip(1);
  }
  return {
    codeAlignment,
    dataAlignment,
    returnColumn,
    pointerEncoding,
    hasAugmentationData,
    isSignalFrame: augmentation.includes('S'),
    instructions: body.bytes(),
  };
}

/** Applies instructions to `rules` until the location passes `pc`. */
function execute(description: Description, instructions: Buffer, pc: bigint, rules: FrameRules): FrameRules {
  const { codeAlignment, dataAlignment } = description.common;
  const reader = new ByteReader(instructions);
  const initial = new Map(rules.registers);
  const remembered: FrameRules[] = [];
  const factored = (signed: boolean): bigint => reader.bigLeb(signed) * dataAlignment;
  const block = (): Expression => decodeExpression(reader.bytes(reader.uleb()), NO_UNIT);
  let current = rules;
  let location = description.start;

  while (!reader.atEnd && location <= pc) {
    const byte = reader.u8();
    const opcode = byte & 0xc0 || byte;
    const register = (): number => (byte & 0xc0 ? byte & 0x3f : reader.uleb());
    const { registers } = current;
    const cfa = current.cfa && 'register' in current.cfa ? current.cfa : { register: 0, offset: 0n };
    switch (opcode) {
      case CFA.advanceLoc:
        location += BigInt(byte & 0x3f) * codeAlignment;
        break;
      case CFA.advanceLoc1:
      case CFA.advanceLoc2:
      case CFA.advanceLoc4:
        location += reader.unsigned(1 << (opcode - CFA.advanceLoc1)) * codeAlignment;
        break;
      case CFA.setLoc:
        location = reader.unsigned(8);
        break;
      case CFA.offset:
      case CFA.offsetExtended:
      case CFA.offsetExtendedSigned:
        registers.set(register(), { kind: 'at-offset', offset: factored(opcode === CFA.offsetExtendedSigned) });
        break;
      case CFA.valOffset:
      case CFA.valOffsetSigned:
        registers.set(register(), { kind: 'is-offset', offset: factored(opcode === CFA.valOffsetSigned) });
        break;
      case CFA.restore:
      case CFA.restoreExtended: {
        const number = register();
        const rule = initial.get(number);
        if (rule) registers.set(number, rule);
        else registers.delete(number);
        break;
      }
      case CFA.undefined:
      case CFA.sameValue:
        registers.set(register(), { kind: opcode === CFA.undefined ? 'undefined' : 'same' });
        break;
      case CFA.register:
        registers.set(register(), { kind: 'in-register', number: register() });
        break;
      case CFA.expression:
      case CFA.valExpression:
        registers.set(register(), {
          kind: opcode === CFA.expression ? 'at-expression' : 'is-expression',
          expression: block(),
        });
        break;
      case CFA.rememberState:
        remembered.push({ ...current, registers: new Map(registers) });
        break;
      case CFA.restoreState:
        current = remembered.pop() ?? current;
        break;
      case CFA.defCfa:
      case CFA.defCfaSigned:
        current.cfa = { register: register(), offset: opcode === CFA.defCfa ? reader.bigLeb(false) : factored(true) };
        break;
      case CFA.defAspaceCfa:
      case CFA.defAspaceCfaSigned:
        current.cfa = {
          register: register(),
          offset: opcode === CFA.defAspaceCfa ? reader.bigLeb(false) : factored(true),
          space: reader.bigLeb(false),
        };
        break;
      case CFA.defCfaRegister:
        current.cfa = { ...cfa, register: register() };
        break;
      case CFA.defCfaOffset:
      case CFA.defCfaOffsetSigned:
        current.cfa = { ...cfa, offset: opcode === CFA.defCfaOffset ? reader.bigLeb(false) : factored(true) };
        break;
      case CFA.defCfaExpression:
        current.cfa = { expression: block() };
        break;
      case CFA.gnuArgsSize:
        reader.uleb();
        break;
      case CFA.nop:
        break;
      default:
        throw new FormatError(`unsupported call frame instruction 0x${opcode.toString(16)}`);
    }
  }
  return current;
}

interface FdeHeader {
  /** Stands after the CIE pointer. */
  readonly body: ByteReader;
  readonly commonAt: number;
}

/** The section's FDEs, each with the offset of its CIE. */
function listFdes(section: Buffer, isEhFrame: boolean): FdeHeader[] {
  const commons = new Set<number>();
  const fdes: (FdeHeader & { readonly precedingAt: number })[] = [];
  let precedingAt = 0;
  for (const reader = new ByteReader(section); !reader.atEnd; ) {
    const entryAt = reader.position;
    const { body, offsetSize } = reader.unit();
    if (body.atEnd) continue;
    const idAt = body.position;
    const id = body.signed(offsetSize);
    if (id === (isEhFrame ? 0n : -1n)) {
      commons.add(entryAt);
      precedingAt = entryAt;
    } else fdes.push({ body, precedingAt, commonAt: isEhFrame ? idAt - Number(id) : Number(id) });
  }
  if (isEhFrame || fdes.every(({ commonAt }) => commons.has(commonAt))) return fdes;
  // The CIE pointers of a cubin that nvlink has linked drift, so even one that meets a CIE may do so by chance.
  // There each FDE directly follows its own.
  return fdes.map(({ body, precedingAt: commonAt }) => ({ body, commonAt }));
}

/** `body` stands after the CIE pointer, and its position 0 is at `address`. */
function readDescription(body: ByteReader, common: Common, address: bigint): Description {
  const start = readPointer(body, common.pointerEncoding, address);
  const end = start + readPointer(body, common.pointerEncoding & 0xf, 0n);
  if (common.hasAugmentationData) body.skip(body.uleb());
  return { start, end, common, instructions: body.bytes() };
}

function rulesOf(description: Description, pc: bigint): FrameRules {
  const { instructions, returnColumn, isSignalFrame } = description.common;
  const initial = execute(description, instructions, pc, { registers: new Map(), returnColumn, isSignalFrame });
  return execute(description, description.instructions, pc, initial);
}

export class FrameTable {
  private readonly descriptions: RangeTable<Description>;

  /** `address` is given for .eh_frame, whose pointers are relative to it. */
  constructor(section: Buffer, address?: bigint) {
    const commons = new Map<number, Common>();
    this.descriptions = new RangeTable(
      listFdes(section, address !== undefined).map(({ body, commonAt }) => {
        const common = commons.get(commonAt) ?? readCommon(new ByteReader(section, commonAt));
        commons.set(commonAt, common);
        return readDescription(body, common, address ?? 0n);
      }),
    );
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    // Entries may overlap: a linker leaves those of discarded functions at 0. The last to start is the real one.
    const description = this.descriptions.at(pc) ?? this.descriptions.all().findLast((each) => contains(each, pc));
    return description && rulesOf(description, pc);
  }
}

/** Version 1, with pointers and a count of 4 bytes, as every linker writes it. */
const INDEX_START = Buffer.of(1, 0x1b, 0x03, 0x3b);
const INDEX = { headerSize: 12, rowSize: 8 };

/** Finds an FDE through .eh_frame_hdr, and reads no other. */
export class IndexedFrameTable {
  private readonly commons = new Map<bigint, Common>();

  constructor(
    private readonly index: Buffer,
    private readonly indexAddress: bigint,
    private readonly read: (address: bigint, length: number) => Buffer,
  ) {
    if (!index.subarray(0, INDEX_START.length).equals(INDEX_START))
      throw new FormatError('.eh_frame_hdr has no search table');
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    const field = (row: number, at: number): number =>
      this.index.readInt32LE(INDEX.headerSize + row * INDEX.rowSize + at);
    const rows = Math.min(
      new ByteReader(this.index, 8).number(4),
      Math.floor((this.index.length - INDEX.headerSize) / INDEX.rowSize),
    );
    const offset = Number(pc - this.indexAddress);
    const row = countLeading(rows, (i) => field(i, 0) <= offset) - 1;
    if (row < 0) return undefined;
    const address = this.indexAddress + BigInt(field(row, 4));
    const { body } = this.entryAt(address).unit();
    const commonAt = address + BigInt(body.position - body.number(4));
    const common = this.commons.get(commonAt) ?? readCommon(this.entryAt(commonAt));
    this.commons.set(commonAt, common);
    const description = readDescription(body, common, address);
    return contains(description, pc) ? rulesOf(description, pc) : undefined;
  }

  private entryAt(address: bigint): ByteReader {
    return new ByteReader(this.read(address, 4 + new ByteReader(this.read(address, 4)).number(4)));
  }
}

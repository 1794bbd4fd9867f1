// Call frame information, from .debug_frame or .eh_frame.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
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
}

interface Common {
  readonly codeAlignment: bigint;
  readonly dataAlignment: bigint;
  readonly returnColumn: number;
  readonly pointerEncoding: number;
  readonly hasAugmentationData: boolean;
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

/** `body` stands after the entry's id. */
function readCommon(body: ByteReader): Common {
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

export class FrameTable {
  private readonly descriptions: Description[] = [];

  /** `address` is given for .eh_frame, whose pointers are relative to it. */
  constructor(section: Buffer, address?: bigint) {
    const commons = new Map<number, Common>();
    for (const { body, commonAt } of listFdes(section, address !== undefined)) {
      let common = commons.get(commonAt);
      if (!common) {
        const entry = new ByteReader(section, commonAt).unit();
        entry.body.skip(entry.offsetSize);
        common = readCommon(entry.body);
        commons.set(commonAt, common);
      }
      const start = readPointer(body, common.pointerEncoding, address ?? 0n);
      const end = start + readPointer(body, common.pointerEncoding & 0xf, 0n);
      if (common.hasAugmentationData) body.skip(body.uleb());
      this.descriptions.push({ start, end, common, instructions: body.bytes() });
    }
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    // A linker leaves the entries of discarded functions at 0, where they may overlap real ones.
    const candidates = this.descriptions.filter((candidate) => contains(candidate, pc));
    const description = candidates.find(({ start }) => start !== 0n) ?? candidates[0];
    if (!description) return undefined;
    const { instructions, returnColumn } = description.common;
    const initial = execute(description, instructions, pc, { registers: new Map(), returnColumn });
    return execute(description, description.instructions, pc, initial);
  }
}

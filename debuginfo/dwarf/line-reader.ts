import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { LINE, LINE_EXTENDED } from './constants';
import type { LineRow, LineSequence, LineTable, Range } from './model';
import { type DwarfSections, type Encoding, readForm, Unit } from './unit';

const CONTENT = { path: 1, directory: 2 };
const FIRST_VENDOR_OPCODE = 0x80;

type Files = LineTable['files'][number][];

interface Program {
  readonly instructionSize: number;
  readonly startsAsStatement: boolean;
  readonly lineBase: number;
  readonly lineRange: number;
  /** For each standard opcode from 1 on, how many operands it has. */
  readonly operandCounts: Buffer;
  /** Added to the program's file numbers, to count from 1. */
  readonly fileShift: number;
}

function readOldNames(header: ByteReader): Omit<LineTable, 'sequences'> {
  const directories: string[] = [];
  const files: Files = [];
  for (let name = header.string(); name !== ''; name = header.string()) directories.push(name);
  for (let name = header.string(); name !== ''; name = header.string()) {
    files.push({ name, directory: header.uleb() });
    header.uleb(); // Its time and size.
    header.uleb();
  }
  return { directories, files };
}

function readDescribedNames(header: ByteReader, unit: Unit, encoding: Encoding): Files {
  const columns = Array.from({ length: header.u8() }, () => ({ content: header.uleb(), form: header.uleb() }));
  const files: Files = [];
  for (let left = header.uleb(); left > 0; left--) {
    if (header.atEnd || !columns.some(({ content }) => content === CONTENT.path)) {
      throw new FormatError('a line table has files without names');
    }
    const start = header.position;
    const file = { name: '', directory: 0 };
    for (const { content, form } of columns) {
      const raw = readForm(header, form, encoding);
      if (content === CONTENT.path) file.name = unit.string(raw) ?? '';
      if (content === CONTENT.directory) file.directory = Number(raw.value);
    }
    if (header.position > start) files.push(file);
    else throw new FormatError('a line table has files without names');
  }
  return files;
}

/** Up to the end of one sequence. Without `rows` it finds only the bounds. Undefined for one that has no rows or no end. */
function runSequence(reader: ByteReader, program: Program, rows?: LineRow[]): Range | undefined {
  const { instructionSize, lineBase, lineRange, operandCounts, fileShift } = program;
  const firstSpecial = operandCounts.length + 1;
  // The address is the sum of these, since BigInt arithmetic allocates.
  let [base, offset] = [0n, 0];
  let [file, line, column, discriminator] = [1 + fileShift, 1, 0, 0];
  let [isStatement, endsPrologue] = [program.startsAsStatement, false];
  let start: bigint | undefined;
  let extension: Buffer | undefined;

  while (!reader.atEnd) {
    const opcode = reader.u8();
    if (opcode >= firstSpecial || opcode === LINE.copy) {
      if (opcode >= firstSpecial) {
        offset += Math.floor((opcode - firstSpecial) / lineRange) * instructionSize;
        line += lineBase + ((opcode - firstSpecial) % lineRange);
      }
      start ??= base + BigInt(offset);
      if (rows) {
        const address = base + BigInt(offset);
        rows.push({ address, file, line, column, discriminator, isStatement, endsPrologue, extension });
      }
      discriminator = 0;
      endsPrologue = false;
    } else if (opcode === LINE.extended) {
      const size = reader.uleb();
      const operands = reader.take(size);
      const extended = operands.u8();
      if (extended >= FIRST_VENDOR_OPCODE && rows) {
        operands.position--;
        extension = operands.bytes();
      }
      if (extended === LINE_EXTENDED.setAddress) [base, offset] = [operands.unsigned(size - 1), 0];
      if (extended === LINE_EXTENDED.setDiscriminator) discriminator = operands.uleb();
      if (extended === LINE_EXTENDED.endSequence)
        return start === undefined ? undefined : { start, end: base + BigInt(offset) };
    } else if (opcode === LINE.advancePc) offset += reader.uleb() * instructionSize;
    else if (opcode === LINE.advanceLine) line += reader.sleb();
    else if (opcode === LINE.setFile) file = reader.uleb() + fileShift;
    else if (opcode === LINE.setColumn) column = reader.uleb();
    else if (opcode === LINE.negateStatement) isStatement = !isStatement;
    else if (opcode === LINE.constAddPc) offset += Math.floor((255 - firstSpecial) / lineRange) * instructionSize;
    else if (opcode === LINE.fixedAdvancePc) offset += reader.number(2);
    else if (opcode === LINE.setPrologueEnd) endsPrologue = true;
    else for (let left = operandCounts.readUInt8(opcode - 1); left > 0; left--) reader.uleb();
  }
  return undefined;
}

class LazySequence implements LineSequence {
  readonly start: bigint;
  readonly end: bigint;
  #rows?: LineRow[];
  readonly #instructions: Buffer;
  readonly #program: Program;

  constructor({ start, end }: Range, instructions: Buffer, program: Program) {
    [this.start, this.end, this.#instructions, this.#program] = [start, end, instructions, program];
  }

  get rows(): readonly LineRow[] {
    if (!this.#rows) {
      this.#rows = [];
      runSequence(new ByteReader(this.#instructions), this.#program, this.#rows);
    }
    return this.#rows;
  }
}

function runProgram(instructions: Buffer, program: Program, isLazy: boolean): LineSequence[] {
  const sequences: LineSequence[] = [];
  for (const reader = new ByteReader(instructions); !reader.atEnd; ) {
    const [from, rows] = [reader.position, isLazy ? undefined : []];
    const range = runSequence(reader, program, rows);
    if (range)
      sequences.push(rows ? { ...range, rows } : new LazySequence(range, instructions.subarray(from), program));
  }
  return sequences;
}

export interface BareLineTable {
  readonly table: LineTable;
  /** What a vendor has added to the end of the header. */
  readonly headerRest: Buffer;
}

function readTable(unit: Unit, reader: ByteReader, isLazy: boolean): BareLineTable {
  const { body, offsetSize } = reader.unit();
  const version = body.number(2);
  if (version < 2 || version > 5) throw new FormatError(`unsupported line table version ${version}`);
  const addressSize = version >= 5 ? body.take(2).u8() : unit.addressSize;
  const header = body.take(body.number(offsetSize));
  const program: Program = {
    instructionSize: header.take(version >= 4 ? 2 : 1).u8(),
    startsAsStatement: header.u8() !== 0,
    lineBase: Number(header.signed(1)),
    lineRange: header.u8(),
    operandCounts: header.bytes(header.u8() - 1),
    fileShift: unit.encoding.version >= 5 || version >= 5 ? 1 : 0,
  };
  if (program.lineRange === 0) throw new FormatError('a line table has a line range of 0');
  const sequences = runProgram(body.bytes(), program, isLazy);
  if (version < 5) {
    // Entries of a DWARF 5 unit count files from 0 even where its table is older, so the table gets a file to match.
    const { directories, files } = readOldNames(header);
    const table = { directories, files: [...files.slice(0, program.fileShift), ...files], sequences };
    return { table, headerRest: header.bytes() };
  }
  const encoding = { version, offsetSize, addressSize };
  const directories = readDescribedNames(header, unit, encoding).map(({ name }) => name);
  const table = { directories: directories.slice(1), files: readDescribedNames(header, unit, encoding), sequences };
  return { table, headerRest: header.bytes() };
}

/** `isLazy` is for a table of which few sequences will be looked at. */
export function readLineTable(unit: Unit, offset: number, isLazy = false): LineTable {
  return readTable(unit, new ByteReader(unit.sections('.debug_line'), offset), isLazy).table;
}

/** Every table of a 64-bit file that has no .debug_info to lead to them. */
export function readBareLineTables(sections: DwarfSections): BareLineTable[] {
  const unit = new Unit(sections, { version: 4, offsetSize: 4, addressSize: 8 }, new Map(), () => undefined);
  const tables: BareLineTable[] = [];
  for (const reader = new ByteReader(sections('.debug_line')); !reader.atEnd; )
    tables.push(readTable(unit, reader, true));
  return tables;
}

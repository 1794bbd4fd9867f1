import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { LINE, LINE_EXTENDED } from './constants';
import type { LineRow, LineSequence, LineTable } from './model';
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

function runProgram(reader: ByteReader, program: Program): LineSequence[] {
  const { instructionSize, lineBase, lineRange, operandCounts, fileShift } = program;
  const firstSpecial = operandCounts.length + 1;
  const initial: LineRow = {
    address: 0n,
    file: 1 + fileShift,
    line: 1,
    column: 0,
    discriminator: 0,
    isStatement: program.startsAsStatement,
    endsPrologue: false,
  };
  const sequences: LineSequence[] = [];
  let rows: LineRow[] = [];
  let row = { ...initial };
  const advance = (instructions: number): void => {
    row.address += BigInt(instructions * instructionSize);
  };
  const emit = (): void => {
    rows.push(row);
    row = { ...row, discriminator: 0, endsPrologue: false };
  };

  while (!reader.atEnd) {
    const opcode = reader.u8();
    if (opcode >= firstSpecial) {
      advance(Math.floor((opcode - firstSpecial) / lineRange));
      row.line += lineBase + ((opcode - firstSpecial) % lineRange);
      emit();
    } else if (opcode === LINE.extended) {
      const size = reader.uleb();
      const operands = reader.take(size);
      const extended = operands.u8();
      if (extended >= FIRST_VENDOR_OPCODE) row.extension = Buffer.from([extended, ...operands.bytes()]);
      if (extended === LINE_EXTENDED.setAddress) row.address = operands.unsigned(size - 1);
      if (extended === LINE_EXTENDED.setDiscriminator) row.discriminator = operands.uleb();
      if (extended === LINE_EXTENDED.endSequence) {
        if (rows.length > 0) sequences.push({ rows, end: row.address });
        [rows, row] = [[], { ...initial }];
      }
    } else if (opcode === LINE.copy) emit();
    else if (opcode === LINE.advancePc) advance(reader.uleb());
    else if (opcode === LINE.advanceLine) row.line += reader.sleb();
    else if (opcode === LINE.setFile) row.file = reader.uleb() + fileShift;
    else if (opcode === LINE.setColumn) row.column = reader.uleb();
    else if (opcode === LINE.negateStatement) row.isStatement = !row.isStatement;
    else if (opcode === LINE.constAddPc) advance(Math.floor((255 - firstSpecial) / lineRange));
    else if (opcode === LINE.fixedAdvancePc) row.address += reader.unsigned(2);
    else if (opcode === LINE.setPrologueEnd) row.endsPrologue = true;
    else for (let left = operandCounts.readUInt8(opcode - 1); left > 0; left--) reader.uleb();
  }
  return sequences;
}

export interface BareLineTable {
  readonly table: LineTable;
  /** What a vendor has added to the end of the header. */
  readonly headerRest: Buffer;
}

function readTable(unit: Unit, reader: ByteReader): BareLineTable {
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
  const sequences = runProgram(body, program);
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

export function readLineTable(unit: Unit, offset: number): LineTable {
  return readTable(unit, new ByteReader(unit.sections('.debug_line'), offset)).table;
}

/** Every table of a 64-bit file that has no .debug_info to lead to them. */
export function readBareLineTables(sections: DwarfSections): BareLineTable[] {
  const unit = new Unit(sections, { version: 4, offsetSize: 4, addressSize: 8 }, new Map(), () => undefined);
  const tables: BareLineTable[] = [];
  for (const reader = new ByteReader(sections('.debug_line')); !reader.atEnd; ) tables.push(readTable(unit, reader));
  return tables;
}

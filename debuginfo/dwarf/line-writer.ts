import type { ByteWriter } from '../byte-writer';
import { LINE, LINE_EXTENDED } from './constants';
import type { LineSequence, LineTable } from './model';

const VERSION = 4;
const STANDARD_OPERAND_COUNTS = Buffer.from([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]);
const LINE_BASE = -5;
const LINE_RANGE = 14;

function writeSequence(out: ByteWriter, { rows, end }: LineSequence): void {
  let address: bigint | undefined;
  const moveTo = (next: bigint): void => {
    if (address === undefined || next < address)
      out.u8(LINE.extended).u8(9).u8(LINE_EXTENDED.setAddress).integer(next, 8);
    else if (next > address) out.u8(LINE.advancePc).uleb(next - address);
    address = next;
  };
  let last = { file: 1, line: 1, column: 0, isStatement: true };
  for (const row of rows) {
    moveTo(row.address);
    if (row.file !== last.file) out.u8(LINE.setFile).uleb(row.file);
    if (row.line !== last.line) out.u8(LINE.advanceLine).sleb(row.line - last.line);
    if (row.column !== last.column) out.u8(LINE.setColumn).uleb(row.column);
    if (row.isStatement !== last.isStatement) out.u8(LINE.negateStatement);
    if (row.endsPrologue) out.u8(LINE.setPrologueEnd);
    if (row.discriminator) {
      const size = Math.ceil(row.discriminator.toString(2).length / 7);
      out
        .u8(LINE.extended)
        .uleb(1 + size)
        .u8(LINE_EXTENDED.setDiscriminator)
        .uleb(row.discriminator);
    }
    out.u8(LINE.copy);
    last = row;
  }
  moveTo(end);
  out.u8(LINE.extended).u8(1).u8(LINE_EXTENDED.endSequence);
}

export function writeLineTable(out: ByteWriter, table: LineTable): void {
  out.sized(() => {
    out.integer(VERSION, 2).sized(() => {
      out.u8(1).u8(1).u8(1).integer(LINE_BASE, 1).u8(LINE_RANGE);
      out.u8(STANDARD_OPERAND_COUNTS.length + 1).bytes(STANDARD_OPERAND_COUNTS);
      // An empty name would end its list.
      for (const directory of table.directories) out.string(directory || '.');
      out.u8(0);
      for (const file of table.files)
        out
          .string(file.name || '?')
          .uleb(file.directory)
          .u8(0)
          .u8(0);
      out.u8(0);
    });
    for (const sequence of table.sequences) writeSequence(out, sequence);
  });
}

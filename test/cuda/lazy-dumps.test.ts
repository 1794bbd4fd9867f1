// Of a dump's modules and functions, those that no lane is in are translated late or in part. The user must not see that.
import { join } from 'node:path';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE } from '../../debuginfo/elf-format';
import { scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { lineOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { startServer } from '../support/server';
import { Cubin, KERNELS } from './cubin';
import { record, writeDump } from './dump-writer';

const OTHER_BASE = 0x7ff1n << 32n;
/** DW_LNS_set_basic_block, which changes nothing that is shown. */
const FILLER = Buffer.alloc(300_000, 7);

/** With more at the end of its line table, so that it counts as large. */
function enlarged(cubin: Cubin, more: Buffer = FILLER): Cubin {
  const lines = Buffer.concat([cubin.section('.debug_line'), more]);
  lines.writeUInt32LE(lines.length - 4);
  const image = Buffer.concat([cubin.image, lines]);
  const index = new ElfFile(bufferSource(image)).sections().findIndex(({ name }) => name === '.debug_line');
  const header = Number(image.readBigUInt64LE(HEADER.sections)) + index * SECTION_HEADER_SIZE;
  record(16, BigInt(cubin.image.length), BigInt(lines.length)).copy(image, header + SECTION_FIELD.offset);
  return Object.assign(cubin, { image });
}

function serve(cubin: Cubin, others: Cubin[] = []) {
  const diverged = { 3: cubin.find('flat', 'load')[0] };
  const warps = [
    { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls, exception: 14 },
    { pc: cubin.entry('nested'), diverged },
  ];
  return startServer(['core', ':0', writeDump(join(scratchDirectory(), 'dump'), [{ cubin, others, blocks: [warps] }])]);
}

async function answers(port: number, commands: string[], gdbVersion = 13) {
  const gdb = await connectGdb(port, undefined, { gdbVersion });
  const all: string[] = [];
  for (const command of commands)
    all.push(
      (await gdb.command(command))
        .replace(/ from target:.*/g, '')
        .split('\n')
        .sort()
        .join('\n'),
    );
  return all;
}

describe('a -lineinfo module in which no wave is', () => {
  const other = () => new Cubin('sm90-lineinfo', OTHER_BASE);
  const load = other().find('flat', 'load')[0];

  for (const version of [13, 18]) {
    withGdb(version)(`answers gdb ${version} as one that was read at once`, async () => {
      const commands = [
        'backtrace',
        'break inlined',
        `info line *${load}`,
        'info line flat',
        `break kernels.cu:${lineOf(KERNELS, 'twice')}`,
      ];
      const late = await answers((await serve(new Cubin('sm90-plain'), [enlarged(other())])).port, commands, version);
      expect(late).toEqual(await answers((await serve(new Cubin('sm90-plain'), [other()])).port, commands, version));
      expect(late[2]).toContain(`Line ${lineOf(KERNELS, 'inlined')} of "kernels.cu"`);
    });
  }

  test('is whole for lldb', async () => {
    const { port } = await serve(new Cubin('sm90-plain'), [enlarged(other())]);
    const lldb = await connectLldb(port);
    await lldb.transcript(
      `(lldb) image lookup -a ${load}\n [inlined] inlined(...at kernels.cu:${lineOf(KERNELS, 'inlined')}`,
    );
  });

  test('is not read for a backtrace, and is named once it is, if it outgrows its room', async () => {
    // A sequence whose rows take one byte each here, and three in the symbol file.
    const [start, rows, end] = [
      Buffer.from('000902', 'hex'),
      Buffer.alloc(40_000, 20),
      Buffer.from('0210000101', 'hex'),
    ];
    const dense = enlarged(other(), Buffer.concat([start, record(8, load), rows, end]));
    const server = await serve(new Cubin('sm90-plain'), [dense]);
    const gdb = await connectGdb(server.port);
    await gdb.transcript('(gdb) backtrace\n nested');
    expect(server.output.all).not.toContain('cubin 2');
    await gdb.transcript(`(gdb) info line *${load}\n No line number information`);
    await server.waitFor(/cubin 2: some debug information cannot be used: it takes more room/);
  });
});

test("a large -G module shows every lane's variables, and those of its file", async () => {
  const commands = [
    'backtrace full',
    'print table',
    'ptype Pair',
    'print flat',
    'thread 2',
    'set $lane = 3',
    'frame',
    'info args',
  ];
  const large = await answers((await serve(enlarged(new Cubin('sm90-debug')))).port, commands);
  expect(large).toEqual(await answers((await serve(new Cubin('sm90-debug'))).port, commands));
  expect(large.slice(0, 2).concat(large.at(-1))).toEqual(
    [/scaled = \d/, /10, 20/, /from = 0x/].map((each) => expect.stringMatching(each)),
  );
});

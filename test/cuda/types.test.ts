// Values whose description by nvcc would mislead a stock client.
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { DIST } from '../support/paths';
import { startServer } from '../support/server';
import { Cubin } from './cubin';
import { record, type WarpState, writeDump } from './dump-writer';

const cubin = new Cubin('sm90-types');
const [HALF, BRAIN] = [0x3e00, 0xc020];
cubin.data.splice(
  0,
  cubin.data.length,
  { address: cubin.address('mixed'), bytes: record(12, BRAIN * 2 ** 16 + HALF, 1, 1) },
  { address: cubin.address('halves'), bytes: record(4, HALF) },
);

async function serve(...warps: WarpState[]) {
  const faulted = warps.map((warp) => ({ ...warp, exception: 14 }));
  const dump = writeDump(join(scratchDirectory(), 'dump'), [{ cubin, kernel: 'types', blocks: [faulted] }]);
  return (await startServer(['core', ':0', dump])).port;
}

test('16-bit floats are numbers, and enumerators have their names', async () => {
  const warp = { pc: cubin.entry('types') };
  await (await connectGdb(await serve(warp))).transcript(`
    (gdb) print mixed
    = {half = 1.5, brain = -2.5, mode = Mode::kFancy, colour = kGreen}
    (gdb) print halves
    = {1.5, 0}
    (gdb) print mixed.half > 1 && mixed.mode == Mode::kFancy
    = true
    (gdb) whatis scale
    type = __half`);
  await (await connectLldb(await serve(warp), join(DIST, 'core-dump'))).transcript(`
    (lldb) target variable mixed
    (half = 0x3e00, brain = 0xc020, mode = kFancy, colour = kGreen)
    (lldb) target variable --format float mixed.half
    = 1.5`);
});

test("the methods of such a float still have their object's bits", async () => {
  const gdb = await connectGdb(await serve({ pc: cubin.instructions('_ZNK6__halfcvfEv').at(4).pc }));
  await gdb.transcript('(gdb) ptype *this\n __x;\n(gdb) print mixed.half\n = 1.5');
});

test('a narrow variable is not read from a register that it has yet to be written to', async () => {
  const code = cubin.instructions('narrow');
  const [call] = cubin.find('narrow', 'call');
  const registers = { 0: 0x78, 16: 0x79 };
  // `letter` is in R0 until the fourth PRMT merges it into R16.
  const merge = code.filter(({ opcode }) => opcode === 0x816)[3].pc;
  await (await connectGdb(await serve({ pc: merge, registers }, { pc: call, registers }))).transcript(`
    (gdb) print letter
    'x'
    (gdb) thread 2
    (gdb) print letter
    'y'`);
});

test("the server's evaluator calculates with them", async () => {
  await (await connectGdb(await serve({ pc: cubin.entry('types') }))).transcript(`
    (gdb) monitor print mixed
    (0,0,0)-(31,0,0) {half = 1.5, brain = -2.5, mode = kFancy, colour = kGreen}
    (gdb) monitor find halves[0] * mixed.brain == -3.75 && mixed.mode == Mode::kFancy
    32 of 32 lanes`);
});

test('a static kernel and variable keep their names under -rdc=true', async () => {
  const cubin = new Cubin('sm90-static');
  const dump = writeDump(join(scratchDirectory(), 'dump'), [
    { cubin, kernel: 'hidden', blocks: [[{ pc: cubin.entry('hidden') }]] },
  ]);
  const gdb = await connectGdb((await startServer(['core', ':0', dump])).port);
  await gdb.transcript('(gdb) info line hidden\nLine 4 of "static.cu" starts at\n(gdb) print own\n= 3');
});

import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { REGISTER_MAP, RegisterMap } from '../../plugins/cuda/cubin/register-map';
import { ROWS } from '../../plugins/cuda/dump/rows';
import { run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { gdbDriver, lldbDriver } from '../support/drivers';
import { SERVER } from '../support/paths';
import { cpuProgram, lineOf, placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { canonical, type Frame, gdbBacktraces } from './backtraces';
import { CUDA_TOOLS, Cubin, KERNELS } from './cubin';
import { type DumpOptions, type GpuState, STACK, type WarpState, WINDOWS, writeDump } from './dump-writer';
import { headerDirectory } from './stand-in';

const at = (name: string, mark: string) => `${name} ${placeOf(KERNELS, mark)}`;
const dumpOf = (gpus: GpuState[], options?: DumpOptions) => writeDump(join(scratchDirectory(), 'dump'), gpus, options);
const faultInLeaf = (cubin: Cubin): WarpState => ({
  pc: cubin.find('leaf', 'load')[0],
  calls: cubin.leafCalls,
  exception: 14,
});
const env = { PATH: `${process.env.PATH}:${CUDA_TOOLS}` };
const serveDump = (...args: string[]) => startServer(['core', ':0', ...args], { env });
const gdbOnDump = async (path: string) => connectGdb((await serveDump(path)).port);
const lldbOnDump = async (path: string) => connectLldb((await serveDump(path)).port);

/** Leaves out the two things that cuda-gdb 13.2 gets wrong. */
function comparable(frames: Frame[]): Frame[] {
  return frames.map(({ place, values }) => {
    // Below an inlined frame it reads the kernel's variables with the stack pointer and registers of `middle`. From
    // the other instructions of `leaf` it finds them where we do.
    if (frames[0].place.startsWith('inlined') && place.startsWith('nested')) return { place, values: {} };
    // It prints this pointer also after the register that held its upper half has been reused.
    return { place, values: place === `middle:${lineOf(KERNELS, 'middle') + 1}` ? { ...values, pair: '' } : values };
  });
}

function cudaGdb(dump: string, commands: string[]): string {
  const args = ['set width 0', 'set cuda ptx_cache off', `target cudacore ${dump}`, ...commands].flatMap((command) => [
    '-ex',
    command,
  ]);
  return execFileSync(join(CUDA_TOOLS, 'cuda-gdb'), ['-nx', '-batch', ...args], {
    encoding: 'utf8',
    stdio: 'pipe',
    env: { ...process.env, ...env },
  });
}

/** One warp at each of some instructions of each function, the faulting one first. */
function sampleWarps(cubin: Cubin): WarpState[] {
  const spread = (name: string, calls: bigint[]) => {
    const [last] = [...cubin.find(name, 'return'), ...cubin.find(name, 'exit')];
    const body = cubin.instructions(name).filter(({ pc }) => pc < last);
    return [0.35, 0.5, 0.65, 0.85].map((part) => ({ pc: body[Math.floor(part * body.length)].pc, calls }));
  };
  const { leafCalls } = cubin;
  return [
    faultInLeaf(cubin),
    ...spread('leaf', leafCalls),
    ...spread('middle', leafCalls.slice(1)),
    ...spread('nested', []),
  ];
}

async function lldbBacktraces(dump: string, count: number): Promise<Frame[][]> {
  const lldb = await lldbOnDump(dump);
  await lldb.command('settings set target.max-children-count 256');
  const backtraces = [];
  for (let thread = 1; thread <= count; thread++) {
    await lldb.command(`thread select ${thread}`);
    const frames = [];
    // Not `thread backtrace`: lldb prints frames of earlier selections into it, whenever it gets round to them.
    const listing = await lldb.command(
      `script print("<" + ";".join("%s:%d" % (f.name, f.line_entry.line) for f in lldb.debugger.GetSelectedTarget().process.selected_thread) + ">")`,
    );
    for (const [i, frame] of /^<(.*)>$/m.exec(listing)[1].split(';').entries()) {
      await lldb.command(`frame select ${i}`);
      const output = await lldb.command('frame variable');
      const variables = Array.from(output.matchAll(/^\(.*?\) (\w+) = (\{[^}]*\}|.*)/gm), ([, key, value]) => [
        key,
        canonical(value),
      ]);
      frames.push({ place: frame.replace(/^(?:::)?(\w+).*:(?=\d+$)/, '$1:'), values: Object.fromEntries(variables) });
    }
    backtraces.push(frames);
  }
  return backtraces;
}

describe.each(['sm75', 'sm90', 'sm120'])('gdb and lldb agree with cuda-gdb on %s', (sm) => {
  const eachWarp = (warps: WarpState[], select: (i: number) => string, command: string) =>
    warps.flatMap((_, i) => [select(i), 'echo @@\\n', command, 'echo @@@']);
  const between = (output: string) => Array.from(output.matchAll(/@@\n[\s\S]*?(?=@@@)/g)).join('');
  const ours = async (dump: string, warps: WarpState[]) => {
    const gdb = await gdbOnDump(dump);
    let output = '';
    for (const command of eachWarp(warps, (i) => `thread ${i + 1}`, 'backtrace full'))
      output += await gdb.command(command);
    return [gdbBacktraces(between(output)), await lldbBacktraces(dump, warps.length)];
  };
  const theirs = (dump: string, warps: WarpState[]) =>
    between(
      cudaGdb(
        dump,
        eachWarp(warps, (i) => `cuda thread ${32 * i}`, 'backtrace full'),
      ),
    );

  test('-G: frames, lines and values', async () => {
    const cubin = new Cubin(`${sm}-debug`);
    const warps = sampleWarps(cubin);
    const dump = dumpOf([{ cubin, blocks: [warps] }]);
    const expected = gdbBacktraces(theirs(dump, warps));
    expect(expected).toHaveLength(warps.length);
    expect(
      expected
        .flat()
        .flatMap(({ values }) => Object.values(values))
        .filter((value) => value !== 'none').length,
    ).toBeGreaterThan(150);
    for (const actual of await ours(dump, warps)) expect(actual.map(comparable)).toEqual(expected.map(comparable));
  });

  test('-lineinfo: frames and lines', async () => {
    const cubin = new Cubin(`${sm}-lineinfo`);
    const warps = sampleWarps(cubin);
    const dump = dumpOf([{ cubin, blocks: [warps] }]);
    // cuda-gdb makes no frame of an inlined call here, but names it after the line.
    const frame = /^#\d.*?(leaf|middle|nested<<<).* at \S+:(\d+)(?: in _Z7(\w+)PKii inlined from \S+:(\d+))?/gm;
    const expected = theirs(dump, warps)
      .split('@@\n')
      .slice(1)
      .map((part) =>
        Array.from(part.matchAll(frame)).flatMap(([, symbol, line, inlined, callLine]) => {
          const name = symbol.replace('<<<', '');
          return inlined ? [`${inlined}:${line}`, `${name}:${callLine}`] : `${name}:${line}`;
        }),
      );
    expect(expected[0]).toHaveLength(4);
    for (const actual of await ours(dump, warps))
      expect(actual.map((frames) => frames.map(({ place }) => place))).toEqual(expected);
  });
});

test('every address space is read, in the lane that owns it', async () => {
  const cubin = new Cubin('sm90-debug');
  // `pair` points to the kernel's stack, by a generic address.
  const [, { pc }] = cubin.find('middle', 'load').map((address) => ({ pc: address }));
  const pointer = WINDOWS.local + BigInt(STACK.pointer + 32 + 16);
  const residences = new RegisterMap(cubin.section(REGISTER_MAP)).ofFunction(
    '_Z6middlePKiP4Pairi',
    Buffer.alloc(0),
  )('%rd2');
  const registers = Object.fromEntries(
    residences.map(({ place, word }) => [place & 0xff, Number((pointer >> BigInt(32 * word)) & 0xffffffffn)]),
  );
  const warp = { pc, calls: cubin.leafCalls.slice(1), registers };
  const dump = dumpOf([{ cubin, blocks: [[warp], [{ ...warp, exception: 6 }]] }]);
  const questions: [string, number][] = [
    ['pair->count', 0],
    ['pair.count', 1],
    ['table[2]', 0],
    ['in_global', 0],
    ['tile[5]', 1],
    ['bias', 1],
    ['from[3]', 1],
    ['blockIdx.x', 0],
  ];
  const output = cudaGdb(
    dump,
    questions.flatMap(([expression, frame]) => [`frame ${frame}`, `print ${expression}`]),
  );
  const expected = Array.from(output.matchAll(/^\$\d+ = (.*)/gm), ([, value]) => value);
  expect(expected).toEqual([expected[1], expected[0], '30', '7', '1505', '5', '103', '1']);
  const drivers = [gdbDriver(await gdbOnDump(dump)), lldbDriver(await lldbOnDump(dump))];
  for (const driver of drivers) {
    const actual = [];
    for (const question of questions) actual.push(await driver.value(...question));
    expect(actual).toEqual(expected);
  }
});

test('a dump shows its fault at the error pc, refuses changes, and has the monitor commands', async () => {
  const cubin = new Cubin('sm90-debug');
  const fault = faultInLeaf(cubin);
  const warp = {
    ...fault,
    pc: cubin.find('leaf', 'return')[0],
    errorPc: fault.pc,
    lanes: [3, 4, 9],
    diverged: { 3: cubin.entry('leaf') },
  };
  const server = await serveDump(
    dumpOf([{ cubin, blocks: [[{ pc: cubin.find('nested', 'barrier')[0] }, warp]] }]),
    '--exe',
    cpuProgram('basics.c'),
  );
  const description = `illegal address (CUDA exception 14) in kernel nested, block(0,0,0) thread(36,0,0), at ${placeOf(KERNELS, 'inlined')}`;
  expect(server.output.all).toContain(description);
  const gdb = await connectGdb(server.port);
  await gdb.transcript(`
    (gdb) info program
    It stopped with signal SIGSEGV
    (gdb) monitor faults
    ${description}
    (gdb) monitor devices
    Synthetic GPU (sm_90)
    (gdb) monitor where
    32 lanes
    ${at('nested', 'barrier')}
    2 lanes
    ${at('inlined', 'inlined')}
    1 lane
    (gdb) monitor disassemble
    => ... LD
    (gdb) print/x $gpu_R1
    = 0xfffd40
    (gdb) print $gpu_P2
    = 1
    (gdb) print in_global = 1
    Cannot access memory
    (gdb) continue
    A core dump cannot run.
    (gdb) info address main
    is a function
    (gdb) detach
    detached`);
  expect(await server.exited).toBe(0);
});

test.each(['sm90-debug', 'sm90-lineinfo'])(
  '%s: a warp that has crossed a call or return since its fault',
  async (name) => {
    const cubin = new Cubin(name);
    const { pc: inLeaf, calls, exception } = faultInLeaf(cubin);
    const returned = { pc: calls[0], calls: calls.slice(1), errorPc: inLeaf, exception };
    const called = { pc: cubin.entry('leaf'), calls, errorPc: calls[0] - 32n, exception };
    const gdb = await gdbOnDump(dumpOf([{ cubin, blocks: [[returned, called]] }]));
    const functions = async (thread: number) => {
      await gdb.command(`thread ${thread}`);
      const names = (await gdbDriver(gdb).frames()).map((frame) => frame.split(' ')[0]);
      return names.filter((each) => each !== 'inlined');
    };
    expect(await functions(1)).toEqual(['middle', 'nested']);
    expect(await functions(2)).toEqual(['leaf', 'middle', 'nested']);
  },
);

test("a lane's cluster is the one that cuda-gdb shows", async () => {
  const cubin = new Cubin('sm90-debug');
  const blocks = Array.from({ length: 6 }, (_, i) => [{ ...faultInLeaf(cubin), exception: i === 5 ? 14 : 0 }]);
  const dump = dumpOf([{ cubin, blocks, clusterSize: 2 }]);
  const expression = '100 * blockIdx.x + 10 * clusterIdx.x + clusterDim.x';
  expect(cudaGdb(dump, [`print ${expression}`])).toContain('$1 = 522');
  expect(await gdbDriver(await gdbOnDump(dump)).value(expression)).toBe('522');
});

test('nested inlining with -lineinfo, names alone without, an exited warp, and several GPUs', async () => {
  const [lines, plain] = [new Cubin('sm75-lineinfo'), new Cubin('sm90-plain', 0x7ff1_0000_0000n)];
  const gdb = await gdbOnDump(
    dumpOf([
      { cubin: lines, kernel: 'flat', blocks: [[{ pc: lines.find('flat', 'load').at(-1), exception: 5 }]] },
      { cubin: plain, kernel: 'flat', blocks: [], exitedFault: { exception: 14, pc: plain.entry('flat') + 32n } },
    ]),
  );
  expect(await gdbDriver(gdb).frames()).toEqual([
    at('inlined', 'inlined'),
    at('twice_inlined', 'twice'),
    at('flat', 'flat'),
  ]);
  await gdb.transcript(`
    (gdb) monitor faults
    address out of range
    illegal address (CUDA exception 14) of a warp that has exited... in kernel flat
    (gdb) thread 2
    in flat ()
    (gdb) monitor where
    Device 1:
    flat+32`);
});

// Dumps are read without the addon, on machines without NVIDIA's headers, so their offsets are numbers in TypeScript.
// The compiler holds them to cudacoredump.h here.
test('the offsets in the rows of a dump are those of the header', () => {
  const checks = Object.entries(ROWS).flatMap(([table, { width, ...fields }]) => [
    `static_assert(sizeof(Cudbg${table}TableEntry) >= ${width});`,
    ...Object.entries(fields).map(
      ([field, at]) => `static_assert(offsetof(Cudbg${table}TableEntry, ${field}) == ${at});`,
    ),
  ]);
  expect(checks.length).toBeGreaterThan(40);
  const input = ['#include <cstddef>', '#include <cudacoredump.h>', ...checks].join('\n');
  const compiler = ['-std=c++20', '-fsyntax-only', '-isystem', headerDirectory(), '-x', 'c++', '-'];
  expect(spawnSync('g++', compiler, { input, encoding: 'utf8' })).toMatchObject({ status: 0, stderr: '' });
});

test('a dump that is cut short shows what it still holds', async () => {
  const cubin = new Cubin('sm90-debug');
  const path = dumpOf([{ cubin, blocks: [[faultInLeaf(cubin)]] }], { tableFirst: true, heapSize: 1 << 16 });
  writeFileSync(path, readFileSync(path).subarray(0, -(1 << 15)));
  const server = await serveDump(path);
  expect(server.output.all).toMatch(/it is cut short at \d+ bytes/);
  await (await connectGdb(server.port)).transcript(`
    (gdb) frame 3
    nested
    (gdb) print from[1]
    = 101
    (gdb) monitor read global 0x7fd00000f000 4
    the dump is cut short before global memory`);
});

test('a file that is no usable dump is refused with the cause', async () => {
  const cubin = new Cubin('sm90-plain');
  const path = dumpOf([{ cubin, blocks: [] }]);
  const whole = readFileSync(path);
  const cases: [Buffer, RegExp][] = [
    [Buffer.alloc(0), /it is empty/],
    [Buffer.from('some text'), /not a 64-bit little-endian ELF file/],
    [gzipSync(whole).fill(0xff, 10, 50), /cannot be unpacked: gzip/],
    [cubin.image, /not a core dump/],
    [whole.subarray(0, 2000), /cut short at 2000 bytes, before the section table/],
    [Buffer.from(whole).fill(21, 18, 19), /ELF machine 21, with no x86-64 thread and no GPU state/],
  ];
  for (const [bytes, message] of cases) {
    writeFileSync(path, bytes);
    expect(await run([SERVER, 'core', ':0', path])).toEqual({ status: 1, output: expect.stringMatching(message) });
  }
});

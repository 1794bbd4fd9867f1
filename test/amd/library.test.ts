// What the plugin learns from the real library, and what happens where it cannot have one.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { listRegisters, SPACES } from '../../plugins/amd/registers';
import { scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { cpuProgram } from '../support/programs';
import { startServer } from '../support/server';
import { amdKernel, amdLaunch, LIBRARY_ENVIRONMENT, simulate, withDbgapi } from './support';

const MODELS = [
  { name: 'gfx90a', lanes: 64, isScaled: true },
  { name: 'gfx942', lanes: 64, isScaled: false },
  { name: 'gfx1100', lanes: 32, isScaled: false },
  { name: 'gfx1200', lanes: 32, isScaled: false },
];

withDbgapi('the library describes', () => {
  let described = [];
  beforeAll(() => {
    const files = MODELS.map(({ name }) => amdKernel(name, 'kernels.c'));
    const env = { ...process.env, ...LIBRARY_ENVIRONMENT };
    described = JSON.parse(execFileSync('node', ['scripts/run-ts.mjs', 'test/amd/describe-gpu.ts', ...files], { env }));
  });

  test.each(MODELS)('the registers and spaces of $name', ({ name, lanes }) => {
    const gpu = described.find((each) => each.name === name);
    expect(gpu).toMatchObject({
      breakpoint: 's_trap 1',
      stackPointer: 64,
      registers: { 16: ['pc', 1], 17: ['exec', 1], 65: ['s33', 1], 1088: ['s64', 1], 2565: ['v5', 64] },
      apertures: [null, 'local', 'private_lane'],
    });
    expect([gpu.registers[1541], gpu.registers[3072]]).toEqual(
      lanes === 32 ? [['v5', 32], undefined] : [undefined, ['a0', 64]],
    );
    expect(gpu.spaces).toEqual([
      ['global', 8],
      [null, null],
      [null, null],
      ['local', 4],
      ['private_lane', 4],
      ['private_wave', 4],
    ]);
    expect(SPACES.map((space) => space.name)).toEqual(gpu.spaces.flatMap(([space]) => space ?? []));
    const declared = listRegisters().map((register) => register.name);
    expect(Object.values(gpu.registers).filter(([register]) => !declared.includes(register))).toEqual([]);
  });

  test.each(MODELS)('the code of $name, so that its frames can be found', ({ name, lanes, isScaled }) => {
    const gpu = described.find((each) => each.name === name);
    expect(gpu.stackModel).toEqual({ lanes, isScaled });
    expect(gpu.kernels).toContain('recurse');
    expect(gpu.kernels).not.toContain('descend');
    expect(gpu.placesOnEntry).toEqual(['s30', 's31', 's32', 's33'].map((register) => ({ register })));
    const inLane = { register: expect.stringMatching(/^v/), lane: expect.any(Number) };
    expect(gpu.placesAtCall).toEqual([inLane, inLane, { register: 's33' }, inLane]);
    expect(gpu.unwindable).toBe(1);
  });
});

withDbgapi('the program runs, and its host is debugged,', () => {
  async function runWith(serverEnv, problem: RegExp) {
    const command = amdLaunch('gfx942', 'fill', 1, 4);
    const { env } = await simulate('gfx942');
    const server = await startServer([':0', ...command], { env: { ...env, ...serverEnv } });
    const gdb = await connectGdb(server.port, command[0]);
    await gdb.transcript('(gdb) break ma_synchronize\n(gdb) continue\n Breakpoint 1\n(gdb) continue\n exited normally');
    await server.waitFor(problem);
  }

  /** An installation of ROCm whose library is built from `code`. */
  function rocmWith(code: string) {
    const root = scratchDirectory();
    mkdirSync(join(root, 'lib'));
    writeFileSync(join(root, 'map'), 'AMD_DBGAPI_0.54 { global: *; };');
    const flags = ['-shared', '-fPIC', `-Wl,--version-script=${root}/map`, '-o', `${root}/lib/librocm-dbgapi.so.0`];
    execFileSync('gcc', ['-xc', '-', ...flags], { input: code });
    return { ROCM_PATH: root };
  }

  test('with a library of an unknown version', () =>
    runWith(
      rocmWith('void amd_dbgapi_get_version(int* a, int* b, int* c) { *a = 0, *b = 83, *c = 1; }'),
      /plugin amd .* has version 0\.83\.1, and only 0\.77 to 0\.81 .* are known/,
    ));

  test('with a library that cannot be loaded', () =>
    runWith(rocmWith('extern int lacking; int* use = &lacking;'), /plugin amd .*lacking\. Install ROCm's rocm-dbgapi/));
});

withDbgapi('a program without the runtime', () => {
  test('makes the server load neither the addon nor the library', async () => {
    const program = cpuProgram('basics.c');
    const server = await startServer([':0', program], { env: LIBRARY_ENVIRONMENT });
    const gdb = await connectGdb(server.port, program);
    await gdb.transcript('(gdb) break main\n(gdb) continue\n Breakpoint 1');
    const mappings = readFileSync(`/proc/${server.pid}/maps`, 'latin1');
    expect(mappings).toContain('host.node');
    expect(mappings).not.toMatch(/amd\.node|librocm-dbgapi/);
  });
});

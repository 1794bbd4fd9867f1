// The same commands, timed in gdb through the server and in cuda-gdb.
import { execSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CUDA_TOOLS, KERNELS } from '../cuda/cubin';
import { type CudaProgram, launch } from '../cuda/stories';
import { type Child, cleanUp, scratchDirectory } from '../support/child';
import { type CommandClient, Gdb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { cudaProgram, IS_REHEARSAL } from './programs';

const RUNS = 3;

interface Session {
  gdb: CommandClient;
  /** Where the program prints. */
  terminal: Child;
  go: string;
  list: string;
}

async function ours(program: CudaProgram): Promise<Session> {
  const { raw, server } = await launch('gdb', program);
  return { gdb: raw, terminal: server, go: 'continue', list: 'info threads' };
}

async function theirs({ command: [program, mode] }: CudaProgram): Promise<Session> {
  const fetched = join(CUDA_TOOLS, 'cuda-gdb');
  const cudaGdb = existsSync(fetched) ? fetched : execSync('command -v cuda-gdb', { encoding: 'utf8' }).trim();
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'gdb'), `#!/bin/sh\nexec '${cudaGdb}' "$@"\n`, { mode: 0o755 });
  const gdb = new Gdb(program, { env: { PATH: `${directory}:${process.env.PATH}` } });
  return { gdb, terminal: gdb.child, go: `run ${mode}`, list: 'info cuda threads' };
}

async function timed(gdb: CommandClient, command: string, expected: RegExp): Promise<number> {
  const start = performance.now();
  expect(await gdb.command(command)).toMatch(expected);
  return performance.now() - start;
}

/** Since the session was asked for. */
async function firstBreakpoint({ gdb, go }: Session, start: number): Promise<number> {
  await gdb.command(`tbreak ${placeOf(KERNELS, 'first')}`);
  await timed(gdb, go, /breakpoint 1, nested/);
  return performance.now() - start;
}

async function next(session: Session): Promise<number> {
  await firstBreakpoint(session, 0);
  return (await timed(session.gdb, 'next 3', /\d+\t/)) / 3;
}

async function falseConditions(session: Session): Promise<number> {
  await firstBreakpoint(session, 0);
  await session.gdb.command(`break ${placeOf(KERNELS, 'call')} if me == 1000`);
  return timed(session.gdb, 'continue', /exited normally/);
}

async function interruptAndList({ gdb, terminal, go, list }: Session): Promise<number> {
  await gdb.command('echo');
  const stop = gdb.command(go);
  // The client's own output is being waited on already, so this only looks.
  await new Promise<void>((resolve) =>
    terminal.process.stdout.on('data', () => terminal.output.all.includes('launched') && resolve()),
  );
  const start = performance.now();
  gdb.child.process.kill('SIGINT');
  await stop;
  await timed(gdb, list, /\(0,0,0\)/);
  return performance.now() - start;
}

test.each([
  ['first kernel breakpoint', 'run', 2, firstBreakpoint],
  ['next', 'run', 2, next],
  ['a false condition in 1,024 lanes', 'many', 10, falseConditions],
  ['interrupt and list a full GPU', 'fill', 2, interruptAndList],
] as const)('%s', async (name, mode, goal, measure) => {
  const medians = [];
  for (const open of IS_REHEARSAL ? [ours] : [ours, theirs]) {
    const times = [];
    for (let run = 0; run < RUNS; run++) {
      const program = cudaProgram(mode);
      const start = performance.now();
      times.push(await measure(await open(program), start));
      // Two debuggers on one GPU lose stops.
      await cleanUp();
    }
    medians.push(times.sort((a, b) => a - b)[RUNS >> 1]);
  }
  const [own, peer] = medians;
  const against = peer
    ? `cuda-gdb ${peer.toFixed(0)} ms, ${(peer / own).toFixed(1)}x (goal: ${goal}x)`
    : 'on the stand-in';
  process.stdout.write(`${name}: ${own.toFixed(0)} ms, ${against}\n`);
});

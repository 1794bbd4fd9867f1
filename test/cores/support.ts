import { chmodSync, copyFileSync, cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { type Driver, gdbDriver, lldbDriver } from '../support/drivers';
import { DIST, SERVER } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { startServer } from '../support/server';

export const scratchFile = (name = 'core') => join(scratchDirectory(), name);
export const serveCore = (args: string[], env = {}) => startServer(['core', ':0', ...args], { env });
export const gdbOnCore = async (...args: string[]) => connectGdb((await serveCore(args)).port);

/** Starts dumped.c. `finish` lets it end, and checks that it has come to no harm. */
export async function startJob(command = [cpuProgram('dumped.c')], env = {}) {
  const job = new Child(command, { env });
  await job.waitFor(/ready/);
  async function finish() {
    job.type('');
    expect(await job.finish()).toEqual({ status: 0, output: 'ready\nunharmed\n' });
  }
  return { job, finish, pid: String(job.pid), program: command[0] };
}

export async function dumpOf(pid: string, ...options: string[]): Promise<string> {
  const path = scratchFile();
  const output = expect.stringMatching(`^(Writing.*\n)*Wrote a \\w+ core of process ${pid} to ${path} .*\n$`);
  expect(await run([SERVER, 'dump', ...options, pid, path])).toEqual({ status: 0, output });
  return path;
}

export type Expressions = readonly (readonly [expression: string, frame: number])[];

/** What a user sees of the selected lane, and of the device. */
export async function observe(driver: Driver, expressions: Expressions, commands: readonly string[]) {
  const seen = [await driver.threadName(), ...(await driver.frames())];
  for (const [expression, frame] of expressions) seen.push(await driver.value(expression, frame));
  // A slow command prints its progress.
  for (const command of commands)
    seen.push((await driver.monitor(command)).replace(/^ *(packet|response|Reading call stacks):.*\n/gm, '').trim());
  return seen;
}

/** Neither client is told the program. */
export async function driversOn(args: string[], env = {}): Promise<Driver[]> {
  const port = async () => (await serveCore(args, env)).port;
  return [gdbDriver(await connectGdb(await port())), lldbDriver(await connectLldb(await port()))];
}

export const tracerOf = (pid: number) =>
  Number(/TracerPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);

/** Options for a command of an ordinary user, in a directory that has `dist` and Node. */
export function unprivileged() {
  const cwd = scratchDirectory();
  cpSync(DIST, join(cwd, 'dist'), { recursive: true });
  copyFileSync(process.execPath, join(cwd, 'node'));
  chmodSync(cwd, 0o777);
  return { cwd, uid: 65534, gid: 65534, env: { PATH: `${cwd}:/usr/bin` } };
}

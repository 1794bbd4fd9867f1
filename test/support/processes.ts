import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Child } from './child';
import type { RawClient } from './raw-client';
import { startServer } from './server';

/** Starts a program, and attaches a server once it has said "ready". */
export async function attachTo(command: readonly string[], ...options: string[]) {
  const job = new Child(command);
  await job.waitFor(/ready/);
  return { job, server: await startServer([...options, '--attach', ':0', String(job.pid)]) };
}

/** In hex, for a program that was linked with -no-pie. */
export function addressOf(program: string, symbol: string): string {
  return new RegExp(`^0*(\\w+) \\w ${symbol}$`, 'm').exec(execFileSync('nm', [program], { encoding: 'utf8' }))[1];
}

/** The letter of /proc/PID/stat, or undefined once the process has been reaped. */
export function stateOf(pid: number): string | undefined {
  try {
    return /\) (\w) /.exec(readFileSync(`/proc/${pid}/stat`, 'latin1'))[1];
  } catch {
    return undefined;
  }
}

/** The kernel sends no event to a process that is neither the parent nor the tracer, so this polls. */
async function until(holds: () => boolean): Promise<void> {
  while (!holds()) await new Promise((resolve) => setTimeout(resolve, 2));
}

export function reachesState(pid: number, states: RegExp): Promise<void> {
  return until(() => states.test(stateOf(pid) ?? 'gone'));
}

/** Until the server sleeps in its event loop (`epoll_wait` or `epoll_pwait`), and no longer in a wait for its tracees. */
export function becomesIdle(pid: number): Promise<void> {
  return until(() => /^(232|281) /.test(readFileSync(`/proc/${pid}/syscall`, 'utf8')));
}

export async function listThreads(client: RawClient): Promise<string[]> {
  return (await client.ask('qfThreadInfo')).slice(1).split(',');
}

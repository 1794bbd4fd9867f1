// Looks at a job from outside, past the server, and starts the jobs of awkward.c.
import { closeSync, openSync, readFileSync, readSync } from 'node:fs';
import type { Child } from '../support/child';
import { attachTo } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { GDB_FEATURES, RawClient } from '../support/raw-client';

export function bytesAt(pid: number, address: number | bigint, length: number): Buffer {
  const [fd, bytes] = [openSync(`/proc/${pid}/mem`, 'r'), Buffer.alloc(length)];
  try {
    return bytes.subarray(0, readSync(fd, bytes, 0, length, BigInt(address)));
  } finally {
    closeSync(fd);
  }
}

/** Where the code in memory differs from its files, as `path+offset`. `skipped` is a file that comes and goes. */
export function changedCode(pid: number, skipped = ''): string[] {
  const mappings = readFileSync(`/proc/${pid}/maps`, 'utf8').matchAll(/^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(\/.*)$/gm);
  return [...mappings].flatMap(([, ...fields]) => {
    const [start, end, offset] = fields.map((digits) => Number.parseInt(digits, 16));
    if (fields[3] === skipped) return [];
    const file = Buffer.concat([readFileSync(fields[3]).subarray(offset)], end - start);
    const memory = bytesAt(pid, start, end - start);
    if (memory.equals(file)) return [];
    return `${fields[3]}+0x${(offset + memory.findIndex((byte, i) => byte !== file[i])).toString(16)}`;
  });
}

export const tracerOf = (pid: number) =>
  Number(/TracerPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))[1]);

export const awkward = () => cpuProgram('awkward.c', '-no-pie');

/** Attaches to a scenario of awkward.c. */
export async function attachToAwkward(scenario: string, features = GDB_FEATURES, ...options: string[]) {
  const { job, server } = await attachTo([awkward(), scenario], ...options);
  return { job, server, client: await RawClient.connect(server.port, features) };
}

export async function expectUnharmed(job: Child, handled = 0): Promise<void> {
  job.process.stdin.end();
  expect(await job.finish()).toEqual({
    status: 0,
    output: expect.stringContaining(`${handled} handled, 0 wrong, lock free`),
  });
}

// Client, server and program on one core, as where a cluster gives a job exactly its own.
import { execFileSync } from 'node:child_process';
import type { Row } from './row';

const taskset = (...cores: string[]): string =>
  execFileSync('taskset', ['-pc', ...cores, String(process.pid)], { encoding: 'utf8' });

/** What the row starts inherits the core from the benchmark's main thread. */
export function onOneCore(row: Row): Row {
  const time: Row['time'] = async (server, size) => {
    const allowed = taskset().trim().split(' ').at(-1) ?? '';
    taskset(String(Number.parseInt(allowed, 10)));
    try {
      return await row.time(server, size);
    } finally {
      taskset(allowed);
    }
  };
  return { ...row, name: `One core: ${row.name}`, time };
}

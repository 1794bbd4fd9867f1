// The machine's processes and threads, for gdb's `info os` and the lists from which IDEs attach.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { errnoOf } from '../target/errors';
import type { OsTable } from '../target/target';

type Row = Record<string, string>;

const read = (path: string): string => readFileSync(path, 'utf8');
const commandOf = (pid: string): string => read(`/proc/${pid}/comm`).trimEnd();
const commandLineOf = (pid: string): string =>
  read(`/proc/${pid}/cmdline`).replaceAll('\0', ' ').trimEnd() || `[${commandOf(pid)}]`;
/** Fields count from the state, which follows the name. */
const statField = (path: string, index: number): string => read(path).split(') ').at(-1)?.split(' ')[index] ?? '';
const coreOf = (pid: string, tid: string): string => statField(`/proc/${pid}/task/${tid}/stat`, 36);

/** Entries that go, or are not ours to read, are left out. */
function forEachNumbered(directory: string, describe: (entry: string) => Row | Row[]): Row[] {
  return readdirSync(directory).flatMap((entry) => {
    try {
      return /^\d+$/.test(entry) ? describe(entry) : [];
    } catch (error) {
      if (errnoOf(error)) return [];
      throw error;
    }
  });
}

function processes(): Row[] {
  const accounts = read('/etc/passwd').split('\n');
  const names = new Map(accounts.map((line) => line.split(':')).map(([name, , uid]) => [uid, name]));
  return forEachNumbered('/proc', (pid) => {
    const [, uid = ''] = /^Uid:\s*\d+\s*(\d+)/m.exec(read(`/proc/${pid}/status`)) ?? [];
    const cores = forEachNumbered(`/proc/${pid}/task`, (tid) => ({ core: coreOf(pid, tid) })).map(({ core }) => core);
    return { pid, user: names.get(uid) ?? uid, command: commandLineOf(pid), cores: [...new Set(cores)].join() };
  });
}

function threads(pid: string): Row[] {
  const command = commandOf(pid);
  return forEachNumbered(`/proc/${pid}/task`, (tid) => ({ pid, command, tid, core: coreOf(pid, tid) }));
}

function files(pid: string): Row[] {
  const command = commandOf(pid);
  const directory = `/proc/${pid}/fd`;
  return forEachNumbered(directory, (fd) => ({
    pid,
    command,
    'file descriptor': fd,
    name: readlinkSync(`${directory}/${fd}`),
  }));
}

export const OS_TABLES: readonly OsTable[] = [
  { name: 'processes', title: 'Processes', rows: processes },
  { name: 'threads', title: 'Threads', rows: () => forEachNumbered('/proc', threads) },
  { name: 'files', title: 'File descriptors', rows: () => forEachNumbered('/proc', files) },
];

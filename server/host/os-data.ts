// The machine's processes and their resources, for gdb's `info os` and the lists from which IDEs attach.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { unlessSystemRefuses } from '../target/errors';
import type { OsTable } from '../target/target';
import { statField } from './proc-fields';

type Row = Record<string, string>;

const read = (path: string): string => readFileSync(path, 'utf8');
const commandOf = (pid: string): string => read(`/proc/${pid}/comm`).trimEnd();
const commandLineOf = (pid: string): string =>
  read(`/proc/${pid}/cmdline`).replaceAll('\0', ' ').trimEnd() || `[${commandOf(pid)}]`;
const coreOf = (pid: string, tid: string): string => statField(`/proc/${pid}/task/${tid}/stat`, 36);

/** Entries that go, or are not ours to read, are left out. */
function forEachNumbered(directory: string, describe: (entry: string) => Row | Row[]): Row[] {
  return readdirSync(directory).flatMap(
    (entry) => (/^\d+$/.test(entry) && unlessSystemRefuses(() => describe(entry))) || [],
  );
}

function userNames(): (uid: string) => string {
  const accounts = read('/etc/passwd').split('\n');
  const names = new Map(accounts.map((line) => line.split(':')).map(([name, , uid]) => [uid, name]));
  return (uid) => names.get(uid) ?? uid;
}

function processes(): Row[] {
  const nameOf = userNames();
  return forEachNumbered('/proc', (pid) => {
    const [, uid = ''] = /^Uid:\s*\d+\s*(\d+)/m.exec(read(`/proc/${pid}/status`)) ?? [];
    const cores = forEachNumbered(`/proc/${pid}/task`, (tid) => ({ core: coreOf(pid, tid) })).map(({ core }) => core);
    return { pid, user: nameOf(uid), command: commandLineOf(pid), cores: [...new Set(cores)].join() };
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

function group(pid: string): Row {
  const pgid = statField(`/proc/${pid}/stat`, 2);
  return { pgid, 'leader command': commandIfAlive(pgid), pid, 'command line': commandLineOf(pid) };
}

const commandIfAlive = (pid: string): string => (existsSync(`/proc/${pid}`) ? commandOf(pid) : '');

/** The rows of a table in /proc, without its heading. A kernel without the feature has no such file. */
function wordsOf(path: string): string[][] {
  const lines = existsSync(path) ? read(path).trim().split('\n').slice(1) : [];
  return lines.map((line) => line.trim().split(/\s+/));
}

const SOCKET_STATES =
  'UNKNOWN ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT CLOSE CLOSE_WAIT LAST_ACK LISTEN CLOSING';

function endpoint(side: string, text = ''): Row {
  const [digits = '', port = ''] = text.split(':');
  const bytes = Buffer.from(digits, 'hex').swap32();
  const address = bytes.length === 4 ? bytes.join('.') : bytes.toString('hex').replace(/.{4}(?=.)/g, '$&:');
  return { [`${side} address`]: address, [`${side} port`]: String(Number.parseInt(port, 16)) };
}

function sockets(): Row[] {
  const nameOf = userNames();
  return ['tcp', 'tcp6', 'udp', 'udp6'].flatMap((table) =>
    wordsOf(`/proc/net/${table}`).map(([, local, remote, state = '', , , , uid = '']) => ({
      ...endpoint('local', local),
      ...endpoint('remote', remote),
      state: SOCKET_STATES.split(' ')[Number.parseInt(state, 16)] ?? state,
      user: nameOf(uid),
      family: table.endsWith('6') ? 'INET6' : 'INET',
      protocol: table.startsWith('tcp') ? 'STREAM' : 'DGRAM',
    })),
  );
}

/** `columns` names the kernel's first columns, up to the owner. Those of a pid are shown as its command. */
function systemV(file: string, columns: readonly string[]): Row[] {
  const nameOf = userNames();
  const show = (column: string, word = ''): string =>
    column === 'user' ? nameOf(word) : column.endsWith('command') ? commandIfAlive(word) : word;
  return wordsOf(`/proc/sysvipc/${file}`).map((words) =>
    Object.fromEntries(
      ['key', `${file}id`, 'permissions', ...columns, 'user'].map((name, i) => [name, show(name, words[i])]),
    ),
  );
}

export const OS_TABLES: readonly OsTable[] = [
  { name: 'processes', title: 'Processes', rows: processes },
  { name: 'threads', title: 'Threads', rows: () => forEachNumbered('/proc', threads) },
  { name: 'files', title: 'File descriptors', rows: () => forEachNumbered('/proc', files) },
  { name: 'procgroups', title: 'Process groups', rows: () => forEachNumbered('/proc', group) },
  { name: 'sockets', title: 'Sockets', rows: sockets },
  {
    name: 'shm',
    title: 'Shared-memory regions',
    rows: () => systemV('shm', ['size', 'creator command', 'last command', 'attached']),
  },
  { name: 'semaphores', title: 'Semaphores', rows: () => systemV('sem', ['semaphores']) },
  {
    name: 'msg',
    title: 'Message queues',
    rows: () => systemV('msg', ['bytes', 'messages', 'sender command', 'receiver command']),
  },
];

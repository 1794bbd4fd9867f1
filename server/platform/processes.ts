// The machine's processes and accounts.
import { closeSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { readLink } from '../../bytes/paths';
import { DELETED_SUFFIX } from '../linux/mappings';
import { unlessSystemRefuses } from '../target/errors';
import type { ListedProcess } from '../target/platform';
import { TRIPLE } from '../target/x86-64-layout';

/** By `e_machine`. */
const TRIPLES: Readonly<Record<number, string>> = { 3: 'i386-pc-linux-gnu', 62: TRIPLE };
const MACHINE_OFFSET = 18;

function tripleOf(program: string): string | undefined {
  const [fd, machine] = [openSync(program, 'r'), Buffer.alloc(2)];
  try {
    readSync(fd, machine, 0, machine.length, MACHINE_OFFSET);
    return TRIPLES[machine.readUInt16LE()];
  } finally {
    closeSync(fd);
  }
}

export function describeProcess(pid: number): ListedProcess | undefined {
  return unlessSystemRefuses(() => {
    const status = decodeOsText(readFileSync(`/proc/${pid}/status`));
    const field = (name: string): string => new RegExp(`^${name}:\\s*(.*)$`, 'm').exec(status)?.[1] ?? '';
    if (field('State').startsWith('Z')) return undefined;
    const [[uid = 0, euid = 0] = [], [gid = 0, egid = 0] = []] = ['Uid', 'Gid'].map((name) =>
      field(name).split('\t').map(Number),
    );
    const link = `/proc/${pid}/exe`;
    const target = unlessSystemRefuses(() => readLink(link)) ?? field('Name');
    const isDeleted = target.endsWith(DELETED_SUFFIX);
    return {
      pid,
      uid,
      euid,
      gid,
      egid,
      parent: Number(field('PPid')),
      path: isDeleted ? target.slice(0, -DELETED_SUFFIX.length) : target,
      file: isDeleted ? link : target,
      argv: decodeOsText(readFileSync(`/proc/${pid}/cmdline`))
        .split('\0')
        .slice(0, -1),
      triple: unlessSystemRefuses(() => tripleOf(link)),
      isTraced: field('TracerPid') !== '0',
    };
  });
}

export function listProcesses(): ListedProcess[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.sort((a, b) => a - b).flatMap((pid) => describeProcess(pid) ?? []);
}

export function accountName(kind: 'user' | 'group', id: number): string | undefined {
  const rows = unlessSystemRefuses(() =>
    decodeOsText(readFileSync(kind === 'user' ? '/etc/passwd' : '/etc/group')).split('\n'),
  );
  return rows?.map((row) => row.split(':')).find(([, , number]) => number === String(id))?.[0];
}

import { closeSync, fstatSync, openSync, readlinkSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { encodeOsText } from '../../bytes/os-text';
import { buildIdOf, ElfFile, fileSource } from '../../debuginfo/elf-file';
import { unlessDamaged } from '../../debuginfo/errors';
import { native } from '../../native/host-addon';
import type { Files } from '../target/target';

export const O_PATH = 0x200000;

const ROOT_LINKS = ['ns/mnt', 'root'];
let ourRoot: readonly string[] | undefined;

/** Whether a path may mean another file to the process than to us, as in a container. */
export function hasOwnRoot(pid: number): boolean {
  try {
    ourRoot ??= ROOT_LINKS.map((link) => readlinkSync(`/proc/self/${link}`));
    return ourRoot.some((ours, i) => readlinkSync(`/proc/${pid}/${ROOT_LINKS[i]}`) !== ours);
  } catch {
    return false; // The process has gone.
  }
}

/** Clients name /proc files by the pids that we see, so those are always ours. */
function isForeign(pid: number, path: string): boolean {
  return pid !== 0 && !path.startsWith('/proc/') && hasOwnRoot(pid);
}

export function openAs(pid: number, path: string, flags: number, mode: number): number {
  const bytes = encodeOsText(path);
  return isForeign(pid, path)
    ? native.openInRoot(`/proc/${pid}/root`, bytes, flags, mode)
    : openSync(bytes, flags, mode);
}

/** The job chooses the path, and opening a device or a FIFO may have effects. */
export function openRegular(pid: number, path: string): number {
  const handle = openAs(pid, path, O_PATH, 0);
  try {
    if (!fstatSync(handle).isFile()) throw Object.assign(new Error(`${path} is no regular file`), { code: 'EINVAL' });
    return openSync(`/proc/self/fd/${handle}`, 'r');
  } finally {
    closeSync(handle);
  }
}

/** Ways to open a regular file: as the process would find it, and then as we do. */
export function openersOf(pid: number, path: string): (() => number)[] {
  return (hasOwnRoot(pid) ? [pid, 0] : [0]).map((each) => () => openRegular(each, path));
}

export const hostFiles: Files = {
  open: openAs,
  buildId: (fd) => unlessDamaged(() => buildIdOf(new ElfFile(fileSource(fd)))),
  withEntry(pid, path, use) {
    if (!isForeign(pid, path)) return use(encodeOsText(path));
    const directory = openAs(pid, dirname(path), O_PATH, 0);
    try {
      return use(encodeOsText(`/proc/self/fd/${directory}/${basename(path)}`));
    } finally {
      closeSync(directory);
    }
  },
};

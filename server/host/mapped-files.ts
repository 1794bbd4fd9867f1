// The files that a process has mapped may have been deleted or replaced since, as by an upgrade. The kernel still has
// them, under /proc.
import { closeSync, constants, fstatSync } from 'node:fs';
import { readLink } from '../../bytes/paths';
import { DELETED_SUFFIX } from '../linux/mappings';
import { unlessGone, unlessSystemRefuses } from '../target/errors';
import type { Library } from '../target/target';
import { hasOwnRoot, openAs } from './files';
import type { HostProcess } from './host-process';

/** Undefined for a path that cannot be read. */
function identityOf(pid: number, path: string): string | undefined {
  return unlessSystemRefuses(() => {
    const fd = openAs(pid, path, constants.O_NONBLOCK | constants.O_NOCTTY, 0);
    const { dev, ino } = fstatSync(fd, { bigint: true });
    closeSync(fd);
    return `${dev}:${ino}`;
  });
}

/** A path that leads to the file that the library was loaded from, or else to none. */
export function pathToMappedFile(process: HostProcess, { path, dynamic }: Pick<Library, 'path' | 'dynamic'>): string {
  const region = unlessGone(() => process.region(dynamic));
  if (!region?.name?.startsWith('/') || path === '') return path;
  const { name, start, end } = region;
  if (name.endsWith(DELETED_SUFFIX)) {
    // Opening this takes CAP_CHECKPOINT_RESTORE. Without it, no symbols are better than those of the new file.
    const kept = process.procFile(`map_files/${start.toString(16)}-${end.toString(16)}`);
    return identityOf(process.pid, kept) ? kept : name;
  }
  if (name === path) return path;
  // A symbolic link may have been pointed elsewhere, and a relative path holds only where the program was then.
  const mapped = identityOf(process.pid, name);
  // lldb follows a link in a container's root as if it were in ours.
  const followed = hasOwnRoot(process.pid) ? `/proc/${process.pid}/root${path}` : path;
  return mapped && (!path.startsWith('/') || mapped !== identityOf(0, followed)) ? name : path;
}

/** Whether a client on this machine that opens the program by its path gets another file, or none. */
export function isProgramElsewhere(pid: number): boolean {
  const link = `/proc/${pid}/exe`;
  const own = identityOf(0, link);
  return own !== undefined && own !== identityOf(0, readLink(link));
}

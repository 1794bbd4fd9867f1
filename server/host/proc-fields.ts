import { readFileSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';

/** A field of /proc/PID/status; undefined if the process has gone. */
export function statusField(pid: number | 'self', name: string): string | undefined {
  try {
    return new RegExp(`^${name}:\\s*(.*)$`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1];
  } catch {
    return undefined;
  }
}

/** A field of a `stat` file. They count from the state, which follows the name. */
export function statField(path: string, index: number): string {
  return readFileSync(path, 'utf8').split(') ').at(-1)?.split(' ')[index] ?? '';
}

/** Empty for a task that has exited, or is not ours to look at. */
export function procText(id: number, name: string): string {
  try {
    return decodeOsText(readFileSync(`/proc/${id}/${name}`));
  } catch {
    return '';
  }
}

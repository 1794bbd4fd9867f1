import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { readLink } from '../../bytes/paths';

export function processesNamed(name: string): number[] {
  const isNamed = (pid: string): boolean => {
    try {
      const path = readLink(`/proc/${pid}/exe`).replace(/ \(deleted\)$/, '');
      return path === name || basename(path) === name;
    } catch {
      return false; // Gone, or not ours to look at.
    }
  };
  return readdirSync('/proc')
    .filter((entry) => /^\d+$/.test(entry) && Number(entry) !== process.pid && isNamed(entry))
    .map(Number);
}

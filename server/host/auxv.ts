import { readFileSync } from 'node:fs';
import type { HostProcess } from './host-process';

/** By memory, since it stays the same until the next exec. */
const known = new WeakMap<object, Buffer>();

export function readAuxv(process: HostProcess): Buffer {
  const auxv = known.get(process.memory) ?? readFileSync(process.procFile('auxv'));
  known.set(process.memory, auxv);
  return auxv;
}

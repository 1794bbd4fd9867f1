// One line for each call to the driver: when it began, what it was given and gave, and how long it took.
import { appendFileSync } from 'node:fs';
import type { Argument } from './debug-api';

const MAX_BYTES = 1 << 18;

/** A buffer is `[size:bytes]`, as the call left it and without its trailing zeros. Numbers are hexadecimal. */
function show(argument: Argument): string {
  if (!Buffer.isBuffer(argument)) return argument.toString(16);
  const used = argument.subarray(0, MAX_BYTES).findLastIndex((byte) => byte !== 0) + 1;
  return `[${argument.length.toString(16)}:${argument.toString('hex', 0, used)}]`;
}

/** Returns the way to end the line. Its start is written at once, so that the last line names a call that hangs. */
export function logCall(file: string, name: string, args: readonly Argument[]): (result: number) => void {
  const start = performance.now();
  appendFileSync(file, `${start.toFixed(2)} ${name}`);
  return (result) => {
    const duration = performance.now() - start;
    appendFileSync(file, `(${args.map(show).join(', ')}) = ${result} in ${duration.toFixed(2)} ms\n`);
  };
}

import { writeSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';

export const STDERR = 2;

/** Not through `process.stderr`, which would make the descriptor non-blocking for the program too. */
export function print(bytes: Buffer, fd: number): void {
  try {
    writeSync(fd, bytes);
  } catch {
    // Nobody is reading any more, and that must not end a debugging session.
  }
}

export function say(line: string, fd: number = STDERR): void {
  print(encodeOsText(`${line}\n`), fd);
}

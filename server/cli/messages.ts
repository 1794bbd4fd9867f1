import { openSync, writeSync } from 'node:fs';
import type { PacketLog } from '../session/connection';

const STDERR = 2;
const MAX_LOGGED = 2000;

/** Not through `process.stderr`, which would make the descriptor non-blocking for the program too. */
export function say(line: string, fd: number = STDERR): void {
  try {
    writeSync(fd, `${line}\n`);
  } catch {
    // Nobody is reading any more, and that must not end a debugging session.
  }
}

/** `path` is a file, or '' for stderr. */
export function packetWriter(path: string): PacketLog['write'] {
  const fd = path === '' ? STDERR : openSync(path, 'w', 0o600);
  return (direction, packet) => {
    const shown = packet
      .slice(0, MAX_LOGGED)
      .replace(/[^ -~]/g, (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, '0')}`);
    say(`${(performance.now() / 1000).toFixed(4)} ${direction} ${shown}${packet.length > MAX_LOGGED ? '...' : ''}`, fd);
  };
}

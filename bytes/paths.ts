// Node's functions that give a path back would lose those of its bytes that are not UTF-8.
import { accessSync, existsSync, mkdirSync, readlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, resolve } from 'node:path';
import { decodeOsText, encodeOsText } from './os-text';

export function readLink(path: string): string {
  return decodeOsText(readlinkSync(encodeOsText(path), 'buffer'));
}

/** As `resolve`. */
export function absolutePath(...parts: string[]): string {
  return parts.some(isAbsolute) ? resolve(...parts) : resolve(readLink('/proc/self/cwd'), ...parts);
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, () => homedir());
}

/** As `mkdir -p`. Node's own never returns for a path under /proc, and blames a read-only file system on the path. */
export function makeDirectories(path: string, mode?: number): void {
  // With the slash, any other kind of file is an error.
  if (existsSync(encodeOsText(path))) return accessSync(encodeOsText(`${path}/`));
  makeDirectories(dirname(path), mode);
  try {
    mkdirSync(encodeOsText(path), mode);
  } catch (error) {
    // Every rank of a job makes it at the same moment.
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
}

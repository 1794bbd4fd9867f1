// Node's functions that give a path back would lose those of its bytes that are not UTF-8.
import { readlinkSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { decodeOsText, encodeOsText } from './os-text';

export function readLink(path: string): string {
  return decodeOsText(readlinkSync(encodeOsText(path), 'buffer'));
}

/** As `resolve`. */
export function absolutePath(...parts: string[]): string {
  return parts.some(isAbsolute) ? resolve(...parts) : resolve(readLink('/proc/self/cwd'), ...parts);
}

// What the sentry, native/sentry/, tells the watcher that takes its place. A job may outlast an upgrade, so this can be
// from an older release.
import { closeSync, readFileSync } from 'node:fs';
import type { TracedProcess } from '../../host/take-over';

export interface SentryRecord {
  /** It takes the sentry's traps out if we die. */
  readonly guardian: number;
  /** It has got a signal to end. */
  readonly mustLeave: boolean;
  /** Each thread is there with the letter of its state before the sentry stopped it. */
  readonly processes: readonly (TracedProcess & { readonly threads: readonly [number, string][] })[];
}

export function readSentryRecord(fd: number): SentryRecord {
  const text = readFileSync(fd, 'latin1');
  closeSync(fd);
  return JSON.parse(text);
}

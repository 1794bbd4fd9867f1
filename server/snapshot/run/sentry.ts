// What the sentry, native/sentry/, tells the watcher that takes its place. A job may outlast an upgrade, so this can be
// from an older release.
import { closeSync, readFileSync } from 'node:fs';
import type { TracedProcess } from '../../host/take-over';
import { TargetError } from '../../target/errors';

/** As in native/sentry/watcher.cc. */
const VERSION = 1;

export interface SentryRecord {
  /** Until it is killed, it frees the job if we hang, and keeps the time limit if we die. */
  readonly guardian: number;
  readonly processes: readonly TracedProcess[];
  /** Each with the letter of its state before the sentry stopped it. */
  readonly threads: readonly [number, string][];
}

export function readSentryRecord(fd: number): SentryRecord {
  const record: SentryRecord & { version: unknown } = JSON.parse(readFileSync(fd, 'latin1'));
  closeSync(fd);
  if (record.version === VERSION) return record;
  throw new TargetError('refused', 'this release of accel-server cannot take over from the one that started the job');
}

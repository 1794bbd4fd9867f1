// Neither client shows the words of an error about memory or a watchpoint, so they go to the console and `monitor why`.
import { say } from '../../target/console';
import { TargetError } from '../../target/errors';
import type { LaneSettings } from '../control/settings';

export function explain(settings: LaneSettings, cause: string): void {
  if (cause !== settings.lastRefusal) say(`accel-server: ${cause}`);
  settings.lastRefusal = cause;
}

export function explaining<T>(settings: LaneSettings, request: () => T): T {
  try {
    return request();
  } catch (error) {
    if (error instanceof TargetError) explain(settings, error.message);
    throw error;
  }
}

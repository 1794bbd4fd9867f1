// What the launcher recorded before Node changed it.
import type { SpawnOptions } from '../../native/host-addon';

const RECORD = 'ACCEL_SERVER_INHERITED';
const HIDDEN_PREFIX = 'ACCEL_SERVER_HIDDEN_';

export type InheritedState = Pick<SpawnOptions, 'ignoredSignals' | 'blockedSignals' | 'openFileLimit' | 'descriptors'>;

export function inheritedState(): InheritedState {
  const [ignored, blocked, limit, ...descriptors] = process.env[RECORD]?.split(' ') ?? [];
  return {
    ignoredSignals: BigInt(ignored ?? 0),
    blockedSignals: BigInt(blocked ?? 0),
    openFileLimit: BigInt(limit ?? -1),
    descriptors: descriptors.map(Number).filter((fd) => fd > 2),
  };
}

export function inheritedEnvironment(): Map<string, string | undefined> {
  const entries = Object.entries(process.env).filter(([name]) => name !== RECORD);
  return new Map(
    entries.map(([name, value]) => [name.startsWith(HIDDEN_PREFIX) ? name.slice(HIDDEN_PREFIX.length) : name, value]),
  );
}

import type { Lane } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';

/** 'stepping' is the lane that a step is about. It is 'at-goal' at a breakpoint that the client has set for that step. */
export type HitRole = 'other' | 'stepping' | 'at-goal';

export interface HitRules {
  /** For an active lane at a breakpoint. `say` is for a lane that passes because it cannot be tested. */
  accepts(lane: Lane, role: HitRole, say: (line: string) => void): boolean;
  passesFilter(lane: Lane): boolean;
  /** Whether the client has said that its breakpoints there have no condition, count or commands. */
  isPlain(module: LoadedModule, pc: bigint): boolean;
}

/** What the user has set by monitor commands. It lasts as long as the client's connection. */
export interface LaneSettings {
  hits?: HitRules;
  breaksOnLaunch?: boolean;
  /** `monitor every-lane`. Until that is typed, a plain breakpoint is hit once for each wave. */
  reportsOneLane?: boolean;
  maxThreads?: number;
  /** For `monitor why`. */
  lastRefusal?: string;
}

export function resetSettings(settings: LaneSettings): void {
  for (const name of Object.keys(settings)) Reflect.deleteProperty(settings, name);
}

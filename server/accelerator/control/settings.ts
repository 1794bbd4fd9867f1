import type { Lane } from '../model/lane';

/** What the user has set by monitor commands. It lasts as long as the client's connection. */
export interface LaneSettings {
  filter?: { readonly text: string; accepts(lane: Lane): boolean };
  breaksOnLaunch?: boolean;
  /** `monitor every-lane off`. */
  reportsOneLane?: boolean;
  /** For `monitor why`. */
  lastRefusal?: string;
}

export function resetSettings(settings: LaneSettings): void {
  for (const name of Object.keys(settings)) Reflect.deleteProperty(settings, name);
}

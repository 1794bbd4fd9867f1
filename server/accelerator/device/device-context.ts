import type { Client } from '../../target/client';
import type { LoadedModule } from '../facade/loaded-module';
import type { ClientBreakpoints } from './client-breakpoints';
import type { Lane } from './lane';

/** What the user has set by monitor commands. It lasts as long as the client's connection. */
export interface LaneSettings {
  filter?: { readonly text: string; accepts(lane: Lane): boolean };
  breaksOnLaunch?: boolean;
  offersEveryLane?: boolean;
}

export function resetSettings(settings: LaneSettings): void {
  settings.filter = settings.breaksOnLaunch = settings.offersEveryLane = undefined;
}

/** What a device's parts need of the presentation that shows them to a client. */
export interface DeviceContext {
  readonly pid: number;
  readonly client: Client;
  readonly breakpoints: ClientBreakpoints;
  readonly settings: LaneSettings;
  /** False while the client has yet to hear of a module, whose code must not run until it has. */
  readonly isClientCurrent: boolean;
  moduleChanged(module: LoadedModule | undefined, isLoaded: boolean, acknowledge: () => void): void;
  /** Asks for another poll, soon. */
  wake(): void;
}

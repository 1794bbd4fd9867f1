// The capabilities behind lldb's accelerator packets.
import type { Thread } from './target';

export type CodeLocation = { readonly function: string; readonly library?: string } | { readonly address: bigint };

export interface RequestedBreakpoint {
  readonly id: number;
  readonly location: CodeLocation;
  readonly symbols: readonly string[];
}

/** What a plugin asks of the host's client. */
export interface Actions {
  readonly plugin: string;
  readonly id: number;
  readonly breakpoints: readonly RequestedBreakpoint[];
  readonly connection?: { readonly sessionName: string; readonly url: string; readonly executable: string };
}

export interface HitOutcome {
  readonly disableBreakpoint: boolean;
  readonly resumeHost: boolean;
  readonly actions?: Actions;
}

export interface AcceleratorPlugins {
  initialize(): readonly Actions[];
  breakpointHit(plugin: string, breakpointId: number, symbols: ReadonlyMap<string, bigint>): HitOutcome;
}

export interface DeviceLibrary {
  readonly name: string;
  readonly loaded: boolean;
  /** Where the host connection serves the symbol file. */
  readonly image: { readonly address: bigint; readonly size: number };
}

export interface AcceleratorLoader {
  /** The client has the loader. Returns the plugin whose device this connection serves, if it serves one. */
  adopt(): string | undefined;
  libraries(plugin: string, full: boolean): readonly DeviceLibrary[];
}

export interface AddressSpaceInfo {
  readonly id: number;
  readonly name: string;
  readonly needsThread: boolean;
}

export interface AddressSpaces {
  list(): readonly AddressSpaceInfo[];
  read(space: number, thread: Thread | undefined, address: bigint, length: number): Buffer;
  write(space: number, thread: Thread | undefined, address: bigint, bytes: Buffer): void;
}

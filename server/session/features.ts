// Client differences are settled here, once, into named features.
import { fromProtocolSignal, toProtocolSignal } from '../../protocol/signals';
import { type ClientOptions, type Dialect, defaultClientOptions, dialectOptions } from '../target/client';

export interface Features extends ClientOptions {
  multiprocess: boolean;
  /** The client reads XML. A gdb built without it has a fixed register layout. */
  xml: boolean;
  /** Stop replies may say `swbreak` and `hwbreak`. */
  namesBreakpointStops: boolean;
  errorText: 'none' | 'lldb' | 'gdb';
  /** Replies to `x` start with `b`. */
  marksBinaryReplies: boolean;
  listsThreadsInStops: boolean;
  /** Stops travel as notifications. lldb asks for that, and still expects all threads to stop together. */
  notifiesStops: boolean;
  extended: boolean;
  isNegotiated: boolean;
}

/** For a client that never sends `qSupported`, the server's command line gives the dialect. */
export function initialFeatures(dialect: Dialect): Features {
  return {
    ...defaultClientOptions(dialect),
    multiprocess: false,
    xml: true,
    namesBreakpointStops: false,
    errorText: 'none',
    marksBinaryReplies: dialect === 'gdb',
    listsThreadsInStops: false,
    notifiesStops: false,
    extended: false,
    isNegotiated: false,
  };
}

export function negotiate(features: Features, offers: readonly string[]): void {
  const has = (name: string): boolean => offers.includes(`${name}+`);
  const xmlRegisters = offers.find((offer) => offer.startsWith('xmlRegisters='));
  const isGdb = has('qRelocInsn') || has('vContSupported');
  // Neither says its name. Only gdb offers those two, and only lldb lists `arc` without them.
  if (isGdb || xmlRegisters?.includes('arc')) Object.assign(features, dialectOptions(isGdb ? 'gdb' : 'lldb'));
  features.multiprocess = has('multiprocess');
  features.forkEvents = features.multiprocess && has('fork-events');
  features.vforkEvents = features.multiprocess && has('vfork-events');
  features.execEvents ||= has('exec-events');
  features.nothingResumedEvents = has('no-resumed');
  features.namesBreakpointStops = has('swbreak');
  features.xml = !isGdb || xmlRegisters !== undefined;
  if (has('error-message')) features.errorText = 'gdb';
  // lldb asks twice, and may have probed for the older form of `x` in between.
  if (!features.isNegotiated) features.marksBinaryReplies = true;
  features.isNegotiated = true;
}

export function signalToClient(features: Features, linuxSignal: number): number {
  return features.dialect === 'lldb' ? linuxSignal : toProtocolSignal(linuxSignal);
}

const LAST_SIGNAL = 64;

/** Undefined for a signal that Linux lacks. */
export function signalFromClient(features: Features, signal: number): number | undefined {
  if (features.dialect === 'gdb') return fromProtocolSignal(signal);
  return signal <= LAST_SIGNAL ? signal : undefined;
}

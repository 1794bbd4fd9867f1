// What one connection has negotiated.
import { fromProtocolSignal, toProtocolSignal } from '../../protocol/signals';
import type { ClientProfile } from '../clients/profile';
import { recognizeClient } from '../clients/recognize';
import { type ClientOptions, defaultClientOptions, profileOptions } from '../target/client';

export interface Features extends ClientOptions {
  multiprocess: boolean;
  /** Stop replies may say `swbreak` and `hwbreak`. */
  namesBreakpointStops: boolean;
  knowsThreadOptions: boolean;
  /** `vRun` has all the arguments in one string, as the user typed them. */
  sendsArgumentString: boolean;
  errorText: 'none' | 'lldb' | 'gdb';
  /** Replies to `x` start with `b`. */
  marksBinaryReplies: boolean;
  listsThreadsInStops: boolean;
  /** Stops travel as notifications. lldb asks for that, and still expects all threads to stop together. */
  notifiesStops: boolean;
  extended: boolean;
  isNegotiated: boolean;
}

/** For a client that never sends `qSupported`, the server's command line gives the profile. */
export function initialFeatures(profile: ClientProfile): Features {
  return {
    ...defaultClientOptions(profile),
    multiprocess: false,
    namesBreakpointStops: false,
    knowsThreadOptions: false,
    sendsArgumentString: false,
    errorText: 'none',
    marksBinaryReplies: !profile.probesBinaryReads,
    listsThreadsInStops: false,
    notifiesStops: false,
    extended: false,
    isNegotiated: false,
  };
}

export function negotiate(features: Features, offers: readonly string[]): void {
  const has = (name: string): boolean => offers.includes(`${name}+`);
  const recognized = recognizeClient(offers);
  if (recognized) Object.assign(features, profileOptions(recognized));
  features.multiprocess = has('multiprocess');
  features.forkEvents = features.multiprocess && has('fork-events');
  features.vforkEvents = features.multiprocess && has('vfork-events');
  features.execEvents ||= has('exec-events');
  features.nothingResumedEvents = has('no-resumed');
  features.namesBreakpointStops = has('swbreak');
  features.knowsThreadOptions = has('QThreadOptions');
  features.sendsArgumentString = has('single-inf-arg');
  features.xml = !recognized || offers.some((offer) => offer.startsWith('xmlRegisters='));
  if (has('error-message')) features.errorText = 'gdb';
  // lldb asks twice, and may have probed for the older form of `x` in between.
  if (!features.isNegotiated) features.marksBinaryReplies = true;
  features.isNegotiated = true;
}

export function signalToClient(features: Features, linuxSignal: number): number {
  return features.profile.usesNativeSignals ? linuxSignal : toProtocolSignal(linuxSignal);
}

const LAST_SIGNAL = 64;

/** Undefined for a signal that Linux lacks. */
export function signalFromClient(features: Features, signal: number): number | undefined {
  if (!features.profile.usesNativeSignals) return fromProtocolSignal(signal);
  return signal <= LAST_SIGNAL ? signal : undefined;
}

import { type ClientProfile, GDB } from '../clients/profile';
import type { Stop } from './stops';

/** What the client can take and has asked for. Negotiation settles it; targets only read it. */
export interface ClientOptions {
  profile: ClientProfile;
  /** The client reads XML. A gdb built without it has a fixed register layout, and finds libraries in memory. */
  xml: boolean;
  forkEvents: boolean;
  vforkEvents: boolean;
  execEvents: boolean;
  threadEvents: boolean;
  /**
   * The threads whose creation of another, and those whose exit, the client wants to hear of. Each tid has its pid,
   * unless the thread had gone when it was named.
   */
  readonly reportsClonesOf: Map<number, number | undefined>;
  readonly reportsExitOf: Map<number, number | undefined>;
  nothingResumedEvents: boolean;
  /** Each thread stops and resumes by itself. */
  nonStop: boolean;
  passedSignals: ReadonlySet<number>;
  /** The program must not notice its stops: a signal that it handles or ignores passes, and an interrupted wait goes on. */
  readonly staysUnnoticed?: boolean;
  /** The signals that a detach may still deliver; undefined until the client says. */
  programSignals?: ReadonlySet<number>;
}

export interface Client {
  readonly options: Readonly<ClientOptions>;
  /** How many packets it has sent. */
  readonly packetCount: number;
  /** Never called from inside a request. In all-stop mode it is called once for each resume. */
  stopped(stop: Stop): void;
  /** Text for the client's console. */
  output(text: Buffer): void;
}

export function defaultClientOptions(profile: ClientProfile): ClientOptions {
  return {
    ...profileOptions(profile),
    xml: true,
    forkEvents: false,
    vforkEvents: false,
    threadEvents: false,
    reportsClonesOf: new Map(),
    reportsExitOf: new Map(),
    nothingResumedEvents: false,
    nonStop: false,
    passedSignals: new Set(),
  };
}

export function profileOptions(profile: ClientProfile): Pick<ClientOptions, 'profile' | 'execEvents'> {
  return { profile, execEvents: profile.assumesExecEvents };
}

/** Stands in while nobody is connected. A program that runs on then gets its signals as it would without us. */
export const NO_CLIENT: Client = {
  options: { ...defaultClientOptions(GDB), passedSignals: new Set(Array.from({ length: 64 }, (_, i) => i + 1)) },
  packetCount: 0,
  stopped() {},
  output() {},
};

import type { Stop } from './stops';

/** The two families of clients, which differ in signal numbers, register names and stop replies. */
export type Dialect = 'gdb' | 'lldb';

/** What the client can take and has asked for. Negotiation settles it; targets only read it. */
export interface ClientOptions {
  dialect: Dialect;
  forkEvents: boolean;
  vforkEvents: boolean;
  execEvents: boolean;
  threadEvents: boolean;
  nothingResumedEvents: boolean;
  /** Each thread stops and resumes by itself. */
  nonStop: boolean;
  /** One stop gives the reasons of all threads, and the client steps every thread off a breakpoint that it sits on. */
  takesAllStops: boolean;
  /** The client selects a thread before it reads memory, and keeps no bytes across a switch. */
  memoryFollowsThread: boolean;
  passedSignals: ReadonlySet<number>;
  /** The signals that a detach may still deliver; undefined until the client says. */
  programSignals?: ReadonlySet<number>;
}

export interface Client {
  readonly options: Readonly<ClientOptions>;
  /** Never called from inside a request. In all-stop mode it is called once for each resume. */
  stopped(stop: Stop): void;
  /** Text for the client's console. */
  output(text: Buffer): void;
}

export function defaultClientOptions(dialect: Dialect): ClientOptions {
  return {
    ...dialectOptions(dialect),
    forkEvents: false,
    vforkEvents: false,
    threadEvents: false,
    nothingResumedEvents: false,
    nonStop: false,
    passedSignals: new Set(),
  };
}

export function dialectOptions(
  dialect: Dialect,
): Pick<ClientOptions, 'dialect' | 'execEvents' | 'takesAllStops' | 'memoryFollowsThread'> {
  const lldb = dialect === 'lldb';
  return { dialect, execEvents: lldb, takesAllStops: lldb, memoryFollowsThread: !lldb };
}

/** Stands in while nobody is connected. A program that runs on then gets its signals as it would without us. */
export const NO_CLIENT: Client = {
  options: { ...defaultClientOptions('gdb'), passedSignals: new Set(Array.from({ length: 64 }, (_, i) => i + 1)) },
  stopped() {},
  output() {},
};

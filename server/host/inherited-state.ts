// What the launcher recorded before Node changed it.
import { readFileSync } from 'node:fs';
import { decodeOsText, mayHaveLostBytes } from '../../bytes/os-text';
import type { SpawnOptions } from '../../native/host-addon';

const RECORD = 'ACCEL_SERVER_INHERITED';
const NODE_PREFIX = 'NODE_';
const HIDDEN_PREFIX = 'ACCEL_SERVER_HIDDEN_';

export interface InheritedState
  extends Pick<SpawnOptions, 'ignoredSignals' | 'blockedSignals' | 'openFileLimit' | 'descriptors'> {
  /** Its pid, or 0 if Node has taken its place. */
  readonly launcher: number;
}

export function inheritedState(): InheritedState {
  const [launcher, ignored, blocked, limit, ...descriptors] = process.env[RECORD]?.split(' ') ?? [];
  return {
    launcher: Number(launcher ?? 0),
    ignoredSignals: BigInt(ignored ?? 0),
    blockedSignals: BigInt(blocked ?? 0),
    openFileLimit: BigInt(limit ?? -1),
    descriptors: descriptors.map(Number).filter((fd) => fd > 2),
  };
}

/** Node's own copy of the list, unless that has lost bytes. Then it is read again from the kernel. */
function exactList(nodes: readonly string[], file: string): readonly string[] {
  if (!nodes.some(mayHaveLostBytes)) return nodes;
  return decodeOsText(readFileSync(`/proc/self/${file}`))
    .split('\0')
    .slice(0, -1);
}

/** Those after the name of the command. */
export function inheritedArguments(): string[] {
  return exactList(process.argv, 'cmdline').slice(2);
}

export function inheritedEnvironment(): Map<string, string | undefined> {
  const assignments = Object.getOwnPropertyNames(process.env).map((name) => `${name}=${process.env[name]}`);
  const variables = new Map<string, string | undefined>();
  for (const assignment of exactList(assignments, 'environ')) {
    const name = assignment.slice(0, Math.max(assignment.indexOf('='), 0));
    // The user's are hidden, so any that Node reads are our own.
    if (name === '' || name === RECORD || (name.startsWith(NODE_PREFIX) && RECORD in process.env)) continue;
    variables.set(
      name.startsWith(HIDDEN_PREFIX) ? name.slice(HIDDEN_PREFIX.length) : name,
      assignment.slice(name.length + 1),
    );
  }
  return variables;
}

/** For a tracer that this process starts without a launcher. Its programs get the state that we have inherited. */
export function tracerEnvironment(): Map<string, string | undefined> {
  const { ignoredSignals, blockedSignals, openFileLimit } = inheritedState();
  const hidden = (name: string): string => (name.startsWith(NODE_PREFIX) ? HIDDEN_PREFIX + name : name);
  const variables = new Map(Array.from(inheritedEnvironment(), ([name, value]) => [hidden(name), value]));
  // The launcher's own keep Node's inspector shut.
  if (RECORD in process.env) variables.set('NODE_OPTIONS', process.env.NODE_OPTIONS);
  return variables.set(RECORD, [0, ignoredSignals, blockedSignals, openFileLimit].join(' '));
}

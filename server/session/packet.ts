// A packet is one table entry: its syntax, the capability it needs, how it is advertised, and what it does.
import type { Syntax } from '../../protocol/syntax';
import { TargetError } from '../target/errors';
import type { Target } from '../target/target';
import type { DataReply, Reply } from './connection';
import type { Features } from './features';
import type { Session } from './session';

export const OK = 'OK';
export const UNSUPPORTED = '';
/** The reply is a later stop, or there is none. */
export const NO_REPLY = undefined;
/** The most that one packet may read. */
export const MAX_READ = 16 << 20;
const MAX_REMEMBERED = 256;

interface Description<Values> {
  readonly syntax: Syntax<Values>;
  /** One line for the packet reference. */
  readonly summary: string;
  /** Its part of the `qSupported` reply. */
  readonly advertises?: string | ((features: Features) => readonly (string | false)[]);
  /** gdb takes `E.text` for this packet even where it has not asked for error messages. */
  readonly errorsInWords?: boolean;
  /** While there is no program, that is the error, whatever else is wrong with the packet. */
  readonly actsOnProgram?: boolean;
}

export interface Packet extends Description<unknown> {
  /** Without this capability the packet gets the empty reply, and is not advertised. */
  readonly needs?: keyof Target;
  handle(session: Session, payload: string): Reply | undefined;
}

export function packet<Values, Needs extends keyof Target = 'threads'>(
  definition: Description<Values> & {
    readonly needs?: Needs;
    run(session: Session, values: Values, capability: NonNullable<Target[Needs]>): Reply | undefined;
  },
): Packet {
  const { syntax, run } = definition;
  // Stepping repeats the same few packets, often two in turn.
  let last: { readonly payload: string; readonly values: Values } | undefined;
  let beforeLast: typeof last;
  return {
    syntax,
    summary: definition.summary,
    advertises: definition.advertises,
    errorsInWords: definition.errorsInWords,
    actsOnProgram: definition.actsOnProgram,
    needs: definition.needs,
    handle(session, payload) {
      const capability = session.target[this.needs ?? 'threads'] as Target[Needs];
      if (!capability) return UNSUPPORTED;
      let parsed = last;
      if (parsed?.payload !== payload) {
        parsed = beforeLast?.payload === payload ? beforeLast : { payload, values: syntax.parse(payload) };
        beforeLast = last;
        last = payload.length <= MAX_REMEMBERED ? parsed : undefined;
      }
      return run(session, parsed.values, capability);
    },
  };
}

export function advertisements({ advertises = () => [] }: Packet, features: Features): string[] {
  return typeof advertises === 'string' ? advertises.split(';') : advertises(features).filter((each) => each !== false);
}

export function checkReadLength(length: number): number {
  if (length > MAX_READ) throw new TargetError('refused', `one packet reads at most ${MAX_READ >> 20} MiB`);
  return length;
}

/** A part of a `qXfer` object. */
export function chunk(whole: Buffer, offset: number, length: number): DataReply {
  const end = offset + checkReadLength(length);
  return { prefix: end < whole.length ? 'm' : 'l', data: whole.subarray(offset, end), asHex: false };
}

/** lldb's `key:value;` replies. */
export function keyValues(pairs: Readonly<Record<string, string | number | undefined>>): string {
  let reply = '';
  for (const key in pairs) if (pairs[key] !== undefined) reply += `${key}:${pairs[key]};`;
  return reply;
}

import { decodeOsText } from '../bytes/os-text';
import { MalformedPacket, unescapeBinary } from './encoding';
import { decodeJson, type Json } from './json';
import { parseThreadId, THREAD_ID_PATTERN, type ThreadId } from './thread-id';

/** A typed part of a packet. `pattern` is a regular expression without capturing groups. */
export interface Field<T> {
  readonly label: string;
  readonly pattern: string;
  decode(text: string): T;
}

export interface Syntax<Values> {
  /** The literal text before the first field, which selects the packet. */
  readonly prefix: string;
  /** Whether a value may come straight after the prefix, with no separator. */
  readonly valueFollowsName: boolean;
  /** The syntax as the packet reference shows it. */
  readonly display: string;
  parse(payload: string): Values;
}

type ValuesOf<Fields> = { [K in keyof Fields]: Fields[K] extends Field<infer T> ? T : never };

export function quote(literal: string): string {
  return literal.replace(/[^\w]/g, '\\$&');
}

/** wire`m${address},${length}` describes a packet and parses it into typed values. */
export function wire<Fields extends Field<unknown>[]>(
  literals: TemplateStringsArray,
  ...fields: Fields
): Syntax<ValuesOf<Fields>> {
  const weave = (literal: (text: string) => string, field: (field: Field<unknown>) => string): string =>
    literals.map((text, i) => literal(text) + (fields[i] ? field(fields[i]) : '')).join('');
  let expression: RegExp | undefined;
  return {
    prefix: literals[0] ?? '',
    valueFollowsName: fields[0] !== undefined && !/^\[[;:]/.test(fields[0].label),
    get display() {
      return weave(String, ({ label }) => label.replace(/[A-Z]{3,}/g, '<$&>'));
    },
    parse(payload) {
      expression ??= new RegExp(`^${weave(quote, (field) => `(${field.pattern})`)}$`, 's');
      const match = expression.exec(payload);
      if (!match) throw new MalformedPacket(`malformed packet: expected ${this.display}`);
      return fields.map((field, i) => field.decode(match[i + 1] as string)) as ValuesOf<Fields>;
    },
  };
}

export function field<T>(label: string, pattern: string, decode: (text: string) => T): Field<T> {
  return { label, pattern, decode };
}

export function named<T>(label: string, base: Field<T>): Field<T> {
  return { ...base, label };
}

/** `lead` and the field, or nothing. */
export function optional<T>(lead: string, base: Field<T>): Field<T | undefined> {
  return field(`[${lead}${base.label}]`, `(?:${quote(lead)}${base.pattern})?`, (text) =>
    text === '' ? undefined : base.decode(text.slice(lead.length)),
  );
}

const wholePatterns = new WeakMap<Field<unknown>, RegExp>();

/** Parses text that must be exactly one `base`. */
export function parseField<T>(base: Field<T>, text: string): T {
  const whole = wholePatterns.get(base) ?? new RegExp(`^(?:${base.pattern})$`, 's');
  wholePatterns.set(base, whole);
  if (!whole.test(text)) throw new MalformedPacket(`malformed packet: expected ${base.label}`);
  return base.decode(text);
}

/** The rest of the packet, as items with a separator between them and perhaps after the last. */
export function list<T>(separator: string, item: Field<T>): Field<T[]> {
  return field(`${item.label}${separator}...`, '.*', (text) => {
    const items = text.split(separator);
    if (items.at(-1) === '') items.pop();
    return items.map((part) => parseField(item, part));
  });
}

function decodeHex(digits: string): Buffer {
  if (digits.length % 2) throw new MalformedPacket('malformed packet: an odd number of hex digits');
  return Buffer.from(digits, 'hex');
}

export const hexNumber: Field<number> = field('NUMBER', '0*[0-9a-fA-F]{1,13}', (text) => Number.parseInt(text, 16));
export const address: Field<bigint> = field('ADDRESS', '0*[0-9a-fA-F]{1,16}', (text) => BigInt(`0x${text}`));
export const length: Field<number> = named('LENGTH', hexNumber);
/** The last field of a `qXfer` read, which some clients follow with a colon. */
export const partLength: Field<number> = { ...length, pattern: `${length.pattern}:?` };
export const offset: Field<number> = named('OFFSET', hexNumber);
export const pid: Field<number> = named('PID', hexNumber);
export const decimal: Field<number> = field('DECIMAL', '[0-9]{1,15}', Number);
export const flag: Field<boolean> = field('0|1', '[01]', (text) => text === '1');
export const hexBytes: Field<Buffer> = field('HEX', '[0-9a-fA-F]*', decodeHex);
export const hexText: Field<string> = field('HEXTEXT', hexBytes.pattern, (text) => decodeOsText(decodeHex(text)));
export const binary: Field<Buffer> = field('DATA', '.*', unescapeBinary);
export const text: Field<string> = field('TEXT', '.*', (payload) => decodeOsText(Buffer.from(payload, 'latin1')));
export const annex: Field<string> = field('ANNEX', '[^:]*', String);
export const json: Field<Json> = field('JSON', '.*', decodeJson);
export const threadId: Field<ThreadId> = field('THREAD', THREAD_ID_PATTERN, parseThreadId);

/** lldb's way to name a thread without `Hg`. */
export const threadSuffix: Field<ThreadId | undefined> = field(
  '[;thread:THREAD;]',
  `(?:;thread:${THREAD_ID_PATTERN})?;?`,
  (suffix) => (suffix.length > 1 ? parseThreadId(suffix.replace(/^;thread:|;$/g, '')) : undefined),
);

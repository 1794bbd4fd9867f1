import { isInteger, parse, stringify } from 'lossless-json';
import { escapeBinary, MalformedPacket, unescapeBinary } from './encoding';

/** Addresses are bare 64-bit integers, so every integer decodes as a bigint. */
export type Json = null | boolean | number | bigint | string | readonly Json[] | JsonObject;
export interface JsonObject {
  readonly [key: string]: Json | undefined;
}

export const MAX_JSON_DEPTH = 64;

/** Compact, as LLVM writes it. */
export function jsonText(value: Json): string {
  return stringify(value) as string;
}

export function encodeJson(value: Json): string {
  return escapeBinary(Buffer.from(jsonText(value)));
}

function checkDepth(text: string): void {
  let depth = 0;
  for (const [token] of text.matchAll(/\\.|["[\]{}]/gs)) {
    // The sign says whether we are inside a string, where brackets do not count.
    if (token === '"') depth = ~depth;
    else if (depth >= 0 && token.length === 1) depth += '[{'.includes(token) ? 1 : -1;
    if (depth > MAX_JSON_DEPTH) throw new MalformedPacket(`JSON is nested more than ${MAX_JSON_DEPTH} deep`);
  }
}

export function decodeJson(payload: string): Json {
  const text = unescapeBinary(payload).toString();
  checkDepth(text);
  try {
    return parse(text, null, (digits) => (isInteger(digits) ? BigInt(digits) : Number(digits))) as Json;
  } catch (error) {
    throw new MalformedPacket(`malformed JSON: ${(error as Error).message}`);
  }
}

interface Kinds {
  string: string;
  bigint: bigint;
  boolean: boolean;
  array: readonly Json[];
  object: JsonObject;
}

function kindOf(value: Json | undefined): string {
  if (value === null || value === undefined) return 'nothing';
  return Array.isArray(value) ? 'array' : typeof value;
}

export function expectKind<K extends keyof Kinds>(value: Json | undefined, kind: K, what: string): Kinds[K] {
  if (kindOf(value) !== kind)
    throw new MalformedPacket(`${what} must be of type ${kind === 'bigint' ? 'integer' : kind}`);
  return value as Kinds[K];
}

export function member<K extends keyof Kinds>(object: Json, key: string, kind: K): Kinds[K] {
  return expectKind(expectKind(object, 'object', `the holder of "${key}"`)[key], kind, `"${key}"`);
}

export function optionalMember<K extends keyof Kinds>(object: Json, key: string, kind: K): Kinds[K] | undefined {
  const value = expectKind(object, 'object', `the holder of "${key}"`)[key];
  return kindOf(value) === 'nothing' ? undefined : expectKind(value, kind, `"${key}"`);
}

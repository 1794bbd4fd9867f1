// Checks the shape of JSON that a file holds.
import { FormatError } from '../../../../debuginfo/errors';

export type Decoder<T> = (json: unknown, path: string) => T;

function checked<T>(fits: (json: unknown) => boolean): Decoder<T> {
  return (json, path) => {
    if (!fits(json)) throw new FormatError(`${path} has a wrong value`);
    return json as T;
  };
}

export const text: Decoder<string> = checked((json) => typeof json === 'string');
export const flag: Decoder<boolean> = checked((json) => typeof json === 'boolean');
export const integer: Decoder<number> = checked(Number.isSafeInteger);
export const count: Decoder<number> = checked((json) => Number.isSafeInteger(json) && (json as number) >= 0);
const digits = checked<string>((json) => typeof json === 'string' && /^-?0x[\da-f]{1,16}$/.test(json));
const array = checked<unknown[]>(Array.isArray);
const record = checked<Record<string, unknown>>((json) => typeof json === 'object' && json !== null);

export const word: Decoder<bigint> = (json, path) => {
  const given = digits(json, path);
  return given.startsWith('-') ? -BigInt(given.slice(1)) : BigInt(given);
};

export function optional<T>(decode: Decoder<T>): Decoder<T | undefined> {
  return (json, path) => (json === undefined ? undefined : decode(json, path));
}

export function list<T>(decode: Decoder<T>): Decoder<T[]> {
  return (json, path) => array(json, path).map((each) => decode(each, path));
}

export function tuple<T extends readonly unknown[]>(...parts: { [K in keyof T]: Decoder<T[K]> }): Decoder<T> {
  return (json, path) => parts.map((decode, i) => decode(array(json, path)[i], path)) as unknown as T;
}

/** Members that it does not name are dropped, so that a later release can add some. */
export function object<T>(members: { [K in keyof T]-?: Decoder<T[K]> }): Decoder<T> {
  const entries = Object.entries<Decoder<unknown>>(members);
  return (json, path) => {
    const [given, result] = [record(json, path), {} as Record<string, unknown>];
    for (const [name, decode] of entries) result[name] = decode(given[name], `"${name}"`);
    return result as T;
  };
}

/** JSON's numbers cannot hold 64 bits, so a bigint is written as `word` reads it. */
export function encodeJson(value: unknown): Buffer {
  const asWord = (_: string, each: unknown): unknown =>
    typeof each !== 'bigint' ? each : each < 0n ? `-0x${(-each).toString(16)}` : `0x${each.toString(16)}`;
  return Buffer.from(JSON.stringify(value, asWord));
}

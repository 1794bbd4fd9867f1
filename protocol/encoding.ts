// A payload is a string with one character for each byte on the wire (latin1).
import { encodeOsText } from '../bytes/os-text';

/** A packet that names a known request but breaks its syntax. */
export class MalformedPacket extends Error {}

export function escapeBinary(bytes: Buffer): string {
  return bytes.toString('latin1').replace(/[#$}*]/g, (c) => `}${String.fromCharCode(c.charCodeAt(0) ^ 0x20)}`);
}

export function unescapeBinary(payload: string): Buffer {
  const plain = payload.replace(/\}(.?)/gs, (_, c: string) => {
    if (c === '') throw new MalformedPacket('the data ends inside an escape');
    return String.fromCharCode(c.charCodeAt(0) ^ 0x20);
  });
  return Buffer.from(plain, 'latin1');
}

export function hex(value: number | bigint): string {
  return value.toString(16);
}

export function hexByte(value: number): string {
  return hex(value & 0xff).padStart(2, '0');
}

export function textToHex(text: string): string {
  return encodeOsText(text).toString('hex');
}

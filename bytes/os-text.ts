// Arguments, variables and paths are bytes, and need not be UTF-8. In a string, a byte that is no part of a valid
// sequence stands as a lone surrogate from U+DC80 up, as in Python, so that it can be turned back.

const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;
/** Over latin1: a run of well-formed sequences, by table 3-7 of the Unicode standard, or else one byte. */
const UTF8_OR_BYTE =
  /((?:[^\x80-\xff]|[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}){1,4096})|./gs;

/** Node decodes such a byte as U+FFFD, and so loses it. */
export function mayHaveLostBytes(text: string): boolean {
  return text.includes('\ufffd');
}

export function isUtf8Text(text: string): boolean {
  return !ESCAPED_BYTE.test(text);
}

export function decodeOsText(bytes: Buffer, length: number = bytes.length): string {
  const text = bytes.toString('utf8', 0, length);
  if (!mayHaveLostBytes(text)) return text;
  return bytes
    .toString('latin1', 0, length)
    .replace(UTF8_OR_BYTE, (part, valid?: string) =>
      valid ? Buffer.from(valid, 'latin1').toString() : String.fromCharCode(ESCAPE_BASE + part.charCodeAt(0)),
    );
}

/** Node's file functions take the result as a path. */
export function encodeOsText(text: string): Buffer {
  if (isUtf8Text(text)) return Buffer.from(text);
  const parts = text.split(ESCAPED_BYTE);
  return Buffer.concat(
    parts.map((part, i) => (i % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part))),
  );
}

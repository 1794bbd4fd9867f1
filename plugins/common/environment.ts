// A program's variables as they are now. /proc has only those that it started with.
import { decodeOsText } from '../../bytes/os-text';

const PAGE = 4096n;
const MAX_VARIABLES = 1 << 16;
const MAX_LENGTH = 1 << 20;

/** `environ` is the address of the C library's variable. `read` throws where there is no memory. */
export function readEnvironment(environ: bigint, read: (address: bigint, length: number) => Buffer): string[] {
  const pages = new Map<bigint, Buffer>();
  const restOfPage = (address: bigint): Buffer => {
    const start = address - (address % PAGE);
    const page = pages.get(start) ?? Buffer.from(read(start, Number(PAGE)));
    pages.set(start, page);
    return page.subarray(Number(address - start));
  };
  const word = (address: bigint): bigint => restOfPage(address - (address % 8n)).readBigUInt64LE();
  const string = (address: bigint): string => {
    let bytes = restOfPage(address);
    while (!bytes.includes(0) && bytes.length < MAX_LENGTH)
      bytes = Buffer.concat([bytes, restOfPage(address + BigInt(bytes.length))]);
    return decodeOsText(bytes.subarray(0, bytes.indexOf(0)));
  };
  const entries: string[] = [];
  for (let at = word(environ); at && word(at) && entries.length < MAX_VARIABLES; at += 8n)
    entries.push(string(word(at)));
  return entries;
}

// The printf of agent bytecode. gdb sends the format as the user typed it, and only integer arguments.

interface Memory {
  read(address: bigint, length: number): Buffer;
}

const MAX_FIELD = 4096;
const ESCAPES: Readonly<Record<string, string>> = {
  a: '\x07',
  b: '\b',
  e: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};
const BITS: Readonly<Record<string, number>> = { hh: 8, h: 16, '': 32 };
const DIRECTIVE = /\\([0-7]{1,3}|.)|%([-+ #0]*)(\d*)(?:\.(\d*))?(hh|h|ll|l|z|t|j|)([diuoxXpcs%])/gs;

function readString(memory: Memory, address: bigint, limit: number): string {
  if (address === 0n) return '(null)';
  let text = '';
  while (text.length < limit) {
    const byte = memory.read(address + BigInt(text.length), 1).readUInt8();
    if (byte === 0) break;
    text += String.fromCharCode(byte);
  }
  return text;
}

/** The sign or base marker, and the digits. */
function formatInteger(value: bigint, conversion: string, flags: string, bits: number): [string, string] {
  if (conversion === 'd' || conversion === 'i') {
    const number = BigInt.asIntN(bits, value);
    if (number < 0n) return ['-', String(-number)];
    return [flags.includes('+') ? '+' : flags.includes(' ') ? ' ' : '', String(number)];
  }
  if (conversion === 'p') return value === 0n ? ['', '(nil)'] : ['0x', value.toString(16)];
  const number = BigInt.asUintN(bits, value);
  const marked = flags.includes('#') && number !== 0n;
  if (conversion === 'u') return ['', String(number)];
  if (conversion === 'o') return [marked ? '0' : '', number.toString(8)];
  const digits = number.toString(16);
  return [marked ? `0${conversion}` : '', conversion === 'X' ? digits.toUpperCase() : digits];
}

export function formatPrintf(format: string, values: bigint[], memory: Memory): Buffer {
  const expand = (_: string, ...groups: (string | undefined)[]): string => {
    const [escaped, flags = '', widthText, precisionText, size = '', conversion = ''] = groups;
    if (escaped) {
      return /^[0-7]/.test(escaped) ? String.fromCharCode(Number.parseInt(escaped, 8)) : (ESCAPES[escaped] ?? escaped);
    }
    if (conversion === '%') return '%';
    const value = values.shift() ?? 0n;
    const width = Math.min(Number(widthText), MAX_FIELD);
    const precision = precisionText === undefined ? undefined : Math.min(Number(precisionText), MAX_FIELD);
    let text: string;
    if (conversion === 's') text = readString(memory, value, precision ?? MAX_FIELD);
    else if (conversion === 'c') text = String.fromCharCode(Number(value & 0xffn));
    else {
      const [lead, digits] = formatInteger(value, conversion, flags, BITS[size] ?? 64);
      const fillsWithZeros = flags.includes('0') && !flags.includes('-');
      text = lead + digits.padStart(precision ?? (fillsWithZeros ? width - lead.length : 0), '0');
    }
    return flags.includes('-') ? text.padEnd(width) : text.padStart(width);
  };
  return Buffer.from(format.replace(DIRECTIVE, expand), 'latin1');
}

// The protocol numbers signals in its own way. lldb uses Linux's numbers once it sees `native-signals+`.

const UNKNOWN = 143;

/** Indexed by the Linux number. SIGSTKFLT has no number in the protocol. */
const CLASSIC = [
  0,
  1,
  2,
  3,
  4,
  5,
  6,
  10,
  8,
  9,
  30,
  11,
  31,
  13,
  14,
  15,
  UNKNOWN,
  20,
  19,
  17,
  18,
  21,
  22,
  16,
  24,
  25,
  26,
  27,
  28,
  23,
  32,
  12,
];
const REALTIME_32 = 77;
const REALTIME_33 = 45;
const REALTIME_64 = 78;

const TO_PROTOCOL = [...CLASSIC, REALTIME_32, ...Array.from({ length: 31 }, (_, i) => REALTIME_33 + i), REALTIME_64];

export function toProtocolSignal(linuxSignal: number): number {
  return TO_PROTOCOL[linuxSignal] ?? UNKNOWN;
}

/** Undefined for a signal that Linux lacks. */
export function fromProtocolSignal(signal: number): number | undefined {
  const linuxSignal = TO_PROTOCOL.indexOf(signal);
  return linuxSignal < 0 ? undefined : linuxSignal;
}

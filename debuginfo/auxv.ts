export const AT = { programHeaders: 3n, programHeaderCount: 5n, interpreterBase: 7n, entry: 9n, vdso: 33n } as const;

export function auxvEntry(auxv: Buffer, type: bigint): bigint | undefined {
  for (let at = 0; at + 16 <= auxv.length; at += 16) {
    if (auxv.readBigUInt64LE(at) === type) return auxv.readBigUInt64LE(at + 8);
  }
  return undefined;
}

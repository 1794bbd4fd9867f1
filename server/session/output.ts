const OUTPUT_CHUNK = 2048;

/** Text for the client's console, as `O` packets. */
export function outputPackets(text: Buffer): string[] {
  const count = Math.ceil(text.length / OUTPUT_CHUNK);
  return Array.from({ length: count }, (_, i) => `O${text.toString('hex', i * OUTPUT_CHUNK, (i + 1) * OUTPUT_CHUNK)}`);
}

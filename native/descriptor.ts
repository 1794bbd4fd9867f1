import type { Duplex } from 'node:stream';

/** Node has no public way to ask. Undefined for a stream that is no open socket or terminal. */
export function descriptorOf(stream: Duplex): number | undefined {
  return (stream as { _handle?: { fd?: number } })._handle?.fd;
}

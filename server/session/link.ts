// Bytes to and from the client. While packets follow each other closely, a socket is used past Node's streams and event
// loop, which would take longer than most packets do.

import type { Duplex } from 'node:stream';
import { now } from '../../native/clock';
import { descriptorOf } from '../../native/descriptor';
import { native } from '../../native/host-addon';
import { soon } from '../target/soon';

const PATIENCE_MICROSECONDS = 1000;
/** The event loop gets a turn this often, for other connections, timers and the program's output. */
const BURST_MS = 5;
const incoming = Buffer.allocUnsafeSlow(1 << 16);

export class Link {
  private burstEnd = 0;

  constructor(
    private readonly stream: Duplex,
    private readonly received: (chunk: Buffer) => void,
    closed: () => void,
  ) {
    stream.on('data', (chunk: Buffer) => {
      this.burstEnd = now() + BURST_MS;
      received(chunk);
    });
    stream.on('error', () => stream.destroy());
    stream.on('end', () => stream.destroy());
    stream.on('close', closed);
    stream.resume();
  }

  /** The stream still owns the bytes of a write that it could not finish at once. */
  get isBackedUp(): boolean {
    return this.stream.writableLength > 0;
  }

  write(bytes: Buffer, length: number = bytes.length): void {
    const socket = this.isBackedUp ? undefined : descriptorOf(this.stream);
    const sent = socket === undefined ? 0 : Math.max(native.sendNow(socket, bytes, length), 0);
    if (sent < length && !this.stream.destroyed) this.stream.write(bytes.subarray(sent, length));
  }

  /** The client has had a reply, and its next packet is likely to come at once. */
  expectInput(): void {
    soon(this.listen);
  }

  private readonly listen = (): void => {
    const socket = descriptorOf(this.stream);
    if (socket === undefined || this.isBackedUp || this.stream.readableLength > 0) return;
    const count = now() < this.burstEnd ? native.receiveSoon(socket, incoming, PATIENCE_MICROSECONDS) : 0;
    if (count > 0) this.received(incoming.subarray(0, count));
  };
}

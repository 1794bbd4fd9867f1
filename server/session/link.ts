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

export class Link {
  private state: 'idle' | 'due' | 'receiving' | 'answered' = 'idle';
  private burstEnd = 0;
  private usedStream = false;

  constructor(
    private readonly stream: Duplex,
    private readonly received: (chunk: string) => void,
    closed: () => void,
  ) {
    stream.on('data', (chunk: Buffer) => {
      this.burstEnd = now() + BURST_MS;
      received(chunk.toString('latin1'));
    });
    stream.on('error', () => stream.destroy());
    stream.on('end', () => stream.destroy());
    stream.on('close', closed);
    stream.resume();
  }

  /** The stream still owns the bytes of a write that it could not finish at once. */
  get isBackedUp(): boolean {
    this.usedStream &&= this.stream.writableLength > 0;
    return this.usedStream;
  }

  write(bytes: Buffer, length: number = bytes.length): void {
    const socket = this.isBackedUp ? undefined : descriptorOf(this.stream);
    const sent = socket === undefined ? 0 : Math.max(native.sendNow(socket, bytes, length), 0);
    if (sent === length || this.stream.destroyed) return;
    this.usedStream = true;
    this.stream.write(bytes.subarray(sent, length));
  }

  /**
   * The client has had a reply, and its next packet is likely to come at once. After an answer that left no work behind,
   * even a tick of Node's is spared, which costs as much as most packets.
   */
  expectInput(isAnswer: boolean): void {
    if (this.state === 'due') return;
    if (isAnswer && this.state !== 'idle') this.state = 'answered';
    else {
      this.state = 'due';
      soon(this.listen);
    }
  }

  private readonly listen = (): void => {
    do {
      this.state = 'receiving';
      this.receive();
    } while (this.isIn('answered'));
    if (this.isIn('receiving')) this.state = 'idle';
  };

  private isIn(state: Link['state']): boolean {
    return this.state === state;
  }

  private receive(): void {
    const fd = descriptorOf(this.stream);
    if (fd === undefined || this.isBackedUp || this.stream.readableLength > 0 || now() > this.burstEnd) return;
    const chunk = native.receiveSoon(fd, PATIENCE_MICROSECONDS);
    if (chunk) this.received(chunk);
  }
}

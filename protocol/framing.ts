import { hexByte } from './encoding';

/** The size that clients are told. They size their memory reads by it; lldb takes no more than this. */
export const PACKET_SIZE = 0x20000;
/** Launch packets carry a whole command line, however long, so the hard limit is far above PACKET_SIZE. */
export const MAX_PAYLOAD = 16 << 20;

const DOLLAR = 0x24;
const HASH = 0x23;
const CONTROL_C = 0x03;
const MINUS = 0x2d;

export interface FrameListener {
  packet(payload: string, checksumMatches: boolean): void;
  oversizedPacket(): void;
  interrupt(): void;
  retransmit(): void;
}

function checksum(payload: string): string {
  let sum = 0;
  for (let i = 0; i < payload.length; i++) sum += payload.charCodeAt(i);
  return hexByte(sum);
}

export function framePacket(payload: string): string {
  return `$${payload}#${checksum(payload)}`;
}

export function frameNotification(payload: string): string {
  return `%${payload}#${checksum(payload)}`;
}

/** Splits a byte stream, chunked in any way, into packets. */
export class FrameDecoder {
  private state: 'between' | 'payload' | 'checksum' = 'between';
  private payload = '';
  private oversized = false;
  private digits = '';

  constructor(private readonly listener: FrameListener) {}

  feed(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      if (this.state === 'payload') at = this.takePayload(chunk, at);
      else this.takeByte(chunk[at++] as number);
    }
  }

  private takePayload(chunk: Buffer, start: number): number {
    const hash = chunk.indexOf(HASH, start);
    const end = hash < 0 ? chunk.length : hash;
    this.oversized ||= this.payload.length + end - start > MAX_PAYLOAD;
    this.payload = this.oversized ? '' : this.payload + chunk.toString('latin1', start, end);
    if (hash >= 0) this.state = 'checksum';
    return end + 1;
  }

  private takeByte(byte: number): void {
    if (this.state === 'checksum') {
      this.digits += String.fromCharCode(byte);
      if (this.digits.length === 2) this.finishPacket();
    } else if (byte === DOLLAR) this.state = 'payload';
    else if (byte === CONTROL_C) this.listener.interrupt();
    else if (byte === MINUS) this.listener.retransmit();
  }

  private finishPacket(): void {
    const { payload, digits, oversized } = this;
    this.state = 'between';
    this.payload = this.digits = '';
    this.oversized = false;
    if (oversized) this.listener.oversizedPacket();
    else this.listener.packet(payload, digits.toLowerCase() === checksum(payload));
  }
}

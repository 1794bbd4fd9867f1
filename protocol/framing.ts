import { hexByte } from './encoding';

/** The size that clients are told. They size their memory reads by it; lldb takes no more than this. */
export const PACKET_SIZE = 0x20000;
/** Launch packets carry a whole command line, however long, so the hard limit is far above PACKET_SIZE. */
export const MAX_PAYLOAD = 16 << 20;

const CONTROL_C = '\x03';
const CHECKSUM_SIZE = 2;

export interface FrameListener {
  packet(payload: string, digits: string): void;
  oversizedPacket(): void;
  interrupt(): void;
  retransmit(): void;
}

function checksum(payload: string): string {
  let sum = 0;
  for (let i = 0; i < payload.length; i++) sum += payload.charCodeAt(i);
  return hexByte(sum);
}

export function checksumMatches(payload: string, digits: string): boolean {
  return digits.toLowerCase() === checksum(payload);
}

export function framePacket(payload: string): string {
  return `$${payload}#${checksum(payload)}`;
}

export function frameNotification(payload: string): string {
  return `%${payload}#${checksum(payload)}`;
}

/** Splits a byte stream, chunked in any way, into packets. A chunk has a character for each byte. */
export class FrameDecoder {
  private state: 'between' | 'payload' | 'checksum' = 'between';
  private payload = '';
  private oversized = false;
  private digits = '';

  constructor(private readonly listener: FrameListener) {}

  feed(chunk: string): void {
    for (let at = 0; at < chunk.length; ) {
      if (this.state === 'between') {
        const character = chunk[at++];
        if (character === '$') this.state = 'payload';
        else if (character === CONTROL_C) this.listener.interrupt();
        else if (character === '-') this.listener.retransmit();
      } else if (this.state === 'payload') {
        const hash = chunk.indexOf('#', at);
        const end = hash < 0 ? chunk.length : hash;
        this.oversized ||= this.payload.length + end - at > MAX_PAYLOAD;
        this.payload = this.oversized ? '' : this.payload + chunk.slice(at, end);
        if (hash >= 0) this.state = 'checksum';
        at = end + 1;
      } else {
        const end = at + CHECKSUM_SIZE - this.digits.length;
        this.digits += chunk.slice(at, end);
        at = end;
        if (this.digits.length === CHECKSUM_SIZE) this.finishPacket();
      }
    }
  }

  private finishPacket(): void {
    const { payload, digits, oversized } = this;
    this.state = 'between';
    this.payload = this.digits = '';
    this.oversized = false;
    if (oversized) this.listener.oversizedPacket();
    else this.listener.packet(payload, digits);
  }
}

// Packets over a byte stream: acknowledgements, retransmission and the packet log.
import type { Duplex } from 'node:stream';
import { native } from '../../native/host-addon';
import { checksumMatches, FrameDecoder, frameNotification } from '../../protocol/framing';
import { Link } from './link';

/** Bulk bytes, which the addon encodes. */
export interface DataReply {
  readonly prefix: string;
  readonly data: Buffer;
  readonly asHex: boolean;
}

export type Reply = string | DataReply;

export interface ConnectionListener {
  packet(payload: string): void;
  oversizedPacket(): void;
  interrupt(): void;
  closed(): void;
}

export interface PacketLog {
  write?: (direction: '<-' | '->', packet: string) => void;
}

const [ACK, NAK] = [Buffer.from('+'), Buffer.from('-')];
const MIN_PACKET_ROOM = 4096;

export class Connection {
  acknowledges = true;
  shortensRuns = false;
  private readonly link: Link;
  /** Starts with the last reply. */
  private packet = Buffer.alloc(0);
  private packetLength = 0;

  constructor(
    stream: Duplex,
    private readonly log: PacketLog,
    listener: ConnectionListener,
  ) {
    // gdb repeats its first packet, and then asks for the reply again, while a slow start keeps the server from reading.
    // All of that comes in one chunk, and gets one answer.
    let greeting: string | undefined;
    const decoder = new FrameDecoder({
      packet: (payload, digits) => {
        log.write?.('<-', payload);
        // Without acknowledgements there is no way to ask again, and clients then send any checksum.
        if (!this.acknowledges) return listener.packet(payload);
        if (payload === greeting) return;
        const isWhole = checksumMatches(payload, digits);
        greeting = isWhole && payload.startsWith('qSupported') ? payload : undefined;
        this.link.write(isWhole ? ACK : NAK);
        if (isWhole) listener.packet(payload);
      },
      oversizedPacket: () => {
        if (this.acknowledges) this.link.write(ACK);
        listener.oversizedPacket();
      },
      interrupt: () => {
        log.write?.('<-', '^C');
        listener.interrupt();
      },
      retransmit: () => {
        if (this.acknowledges && !greeting) this.link.write(this.packet, this.packetLength);
      },
    });
    this.link = new Link(
      stream,
      (chunk) => {
        greeting = undefined;
        decoder.feed(chunk);
      },
      () => listener.closed(),
    );
  }

  /** `isAnswer`: the packet that asked for it has been dealt with. */
  send(reply: Reply, isAnswer = false): void {
    if (typeof reply === 'string') this.frame(reply, undefined, false);
    else this.frame(reply.prefix, reply.data, reply.asHex);
    this.write(this.packet, this.packetLength);
    this.link.expectInput(isAnswer);
  }

  notify(payload: string): void {
    const packet = Buffer.from(frameNotification(payload), 'latin1');
    this.write(packet, packet.length);
  }

  private write(packet: Buffer, length: number): void {
    this.log.write?.('->', packet.toString('latin1', 0, length));
    this.link.write(packet, length);
  }

  private frame(text: string, data: Buffer | undefined, asHex: boolean): void {
    const size = text.length + 2 * (data?.length ?? 0) + 4;
    if (this.packet.length < size) this.packet = Buffer.allocUnsafeSlow(Math.max(size, MIN_PACKET_ROOM));
    else if (this.link.isBackedUp) this.packet = Buffer.allocUnsafe(size);
    this.packetLength = native.frameReply(this.packet, text, data, asHex, this.shortensRuns);
  }
}

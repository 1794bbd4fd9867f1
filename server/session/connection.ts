// Packets over a byte stream: acknowledgements, retransmission and the packet log.
import type { Duplex } from 'node:stream';
import { native } from '../../native/host-addon';
import { FrameDecoder, frameNotification, framePacket } from '../../protocol/framing';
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

export class Connection {
  acknowledges = true;
  private readonly link: Link;
  private last: string | Buffer = '';
  private scratch = Buffer.alloc(0);

  constructor(
    stream: Duplex,
    private readonly log: PacketLog,
    listener: ConnectionListener,
  ) {
    const decoder = new FrameDecoder({
      packet: (payload, checksumMatches) => {
        log.write?.('<-', payload);
        // Without acknowledgements there is no way to ask again, and clients then send any checksum.
        if (this.acknowledges) this.link.write(checksumMatches ? '+' : '-');
        if (checksumMatches || !this.acknowledges) listener.packet(payload);
      },
      oversizedPacket: () => {
        if (this.acknowledges) this.link.write('+');
        listener.oversizedPacket();
      },
      interrupt: () => {
        log.write?.('<-', '^C');
        listener.interrupt();
      },
      retransmit: () => {
        if (this.acknowledges) this.link.write(this.last);
      },
    });
    this.link = new Link(
      stream,
      (chunk) => decoder.feed(chunk),
      () => listener.closed(),
    );
  }

  send(reply: Reply): void {
    this.last = typeof reply === 'string' ? framePacket(reply) : this.frameData(reply);
    this.write(this.last);
    this.link.expectInput();
  }

  notify(payload: string): void {
    this.write(frameNotification(payload));
  }

  private write(packet: string | Buffer): void {
    this.log.write?.('->', packet.toString('latin1'));
    this.link.write(packet);
  }

  private frameData({ prefix, data, asHex }: DataReply): Buffer {
    const size = prefix.length + 2 * data.length + 4;
    if (this.scratch.length < size || this.link.isBackedUp) this.scratch = Buffer.allocUnsafeSlow(size);
    return this.scratch.subarray(0, native.frameData(prefix, data, asHex, this.scratch));
  }
}

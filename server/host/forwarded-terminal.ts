import { closeSync, constants, openSync } from 'node:fs';
import { ReadStream } from 'node:tty';
import { native } from '../../native/host-addon';

const RETRY_MS = 5;
const chunk = Buffer.allocUnsafeSlow(4096);

/** A pseudo-terminal for a program whose input and output go through the client. */
export class ForwardedTerminal {
  /** We keep the program's side open too; otherwise ours fails with EIO whenever the program closes it. */
  readonly programSide: number;
  private readonly ourSide: number;
  private readonly stream: ReadStream;
  private unsent = Buffer.alloc(0);
  private retry?: NodeJS.Timeout;

  constructor(private readonly forward: (bytes: Buffer) => void) {
    const { fd, path } = native.openTerminal();
    this.ourSide = fd;
    this.programSide = openSync(path, constants.O_RDWR | constants.O_NOCTTY);
    this.stream = new ReadStream(fd).on('data', forward).on('error', () => {});
  }

  /** Not through the stream, whose writes would block the server until the program reads. */
  write(bytes: Buffer): void {
    this.unsent = Buffer.concat([this.unsent, bytes]);
    this.sendInput();
  }

  /** Output must reach the client before the stop that follows it. */
  flush(): void {
    for (let count = native.readNow(this.ourSide, chunk); count > 0; count = native.readNow(this.ourSide, chunk)) {
      this.forward(Buffer.from(chunk.subarray(0, count)));
    }
  }

  close(): void {
    clearTimeout(this.retry);
    this.stream.destroy();
    closeSync(this.programSide);
  }

  private sendInput(): void {
    clearTimeout(this.retry);
    if (this.stream.destroyed) return;
    this.unsent = this.unsent.subarray(Math.max(native.sendNow(this.ourSide, this.unsent, this.unsent.length), 0));
    if (this.unsent.length > 0) this.retry = setTimeout(() => this.sendInput(), RETRY_MS).unref();
  }
}

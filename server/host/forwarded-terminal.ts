import { closeSync, constants, openSync } from 'node:fs';
import { ReadStream } from 'node:tty';
import { native } from '../../native/host-addon';

const chunk = Buffer.allocUnsafeSlow(4096);

/** A pseudo-terminal for a program whose input and output go through the client. */
export class ForwardedTerminal {
  /** We keep the program's side open too; otherwise ours fails with EIO whenever the program closes it. */
  readonly programSide: number;
  private readonly ourSide: number;
  private readonly stream: ReadStream;

  constructor(private readonly forward: (bytes: Buffer) => void) {
    const { fd, path } = native.openTerminal();
    this.ourSide = fd;
    this.programSide = openSync(path, constants.O_RDWR | constants.O_NOCTTY);
    this.stream = new ReadStream(fd, { writable: true }).on('data', forward).on('error', () => {});
  }

  write(bytes: Buffer): void {
    this.stream.write(bytes);
  }

  /** Output must reach the client before the stop that follows it. */
  flush(): void {
    for (let count = native.readNow(this.ourSide, chunk); count > 0; count = native.readNow(this.ourSide, chunk)) {
      this.forward(Buffer.from(chunk.subarray(0, count)));
    }
  }

  close(): void {
    this.stream.destroy();
    closeSync(this.programSide);
  }
}

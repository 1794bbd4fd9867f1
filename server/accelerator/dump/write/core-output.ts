// The file that a core is written into. It has another name until it is whole.
import { randomBytes } from 'node:crypto';
import { closeSync, fdatasyncSync, ftruncateSync, lstatSync, openSync, renameSync, rmSync, writeSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { encodeOsText } from '../../../../bytes/os-text';
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import { native } from '../../../../native/host-addon';
import { TargetError } from '../../../target/errors';
import { PAGE } from '../format/linux-notes';
import { type Blob, checksum } from '../format/manifest';

export const OWNER_ONLY = 0o600;
const MAX_NAME = 40;
const BATCH = 256 << 10;
const ZERO_PAGE = Buffer.alloc(PAGE);

function isZeroPage(bytes: Buffer, at: number): boolean {
  const end = Math.min(at + PAGE, bytes.length);
  return bytes[at] === 0 && bytes[end - 1] === 0 && ZERO_PAGE.compare(bytes, at, end, 0, end - at) === 0;
}

export class CoreOutput {
  /** Where the next part goes. */
  size = 0;
  /** Without holes. */
  written = 0;
  private readonly partial: Buffer;
  private fd?: number;
  /** Blobs that follow each other, from `batchAt` on. There is one for each wave. */
  private readonly batch = new ByteWriter();
  private batchAt = 0;

  constructor(private readonly path: string) {
    // A rename would replace /dev/null, and not write to it.
    if (path.endsWith('/') || lstatSync(encodeOsText(path), { throwIfNoEntry: false })?.isFile() === false)
      throw new TargetError('refused', 'it is a link, or no regular file');
    const name = `.${basename(path).slice(0, MAX_NAME)}.${randomBytes(6).toString('hex')}.partial`;
    this.partial = encodeOsText(join(dirname(path), name));
    this.fd = openSync(this.partial, 'wx', OWNER_ONLY);
    process.on('exit', this.discard);
  }

  /** Returns the offset of that much room, which is a hole until it is written. */
  reserve(size: number, alignment = 1): number {
    const offset = Math.ceil(this.size / alignment) * alignment;
    this.size = offset + size;
    return offset;
  }

  write(offset: number, bytes: Buffer): void {
    this.written += bytes.length;
    for (let done = 0; done < bytes.length; )
      done += writeSync(this.fd as number, bytes, done, bytes.length - done, offset + done);
  }

  /** Pages of zeros stay holes. */
  writeSparsely(offset: number, bytes: Buffer): void {
    for (let start = 0, end = 0; start < bytes.length; start = end + PAGE) {
      for (end = start; end < bytes.length && !isZeroPage(bytes, end); ) end += PAGE;
      this.write(offset + start, bytes.subarray(start, end));
    }
  }

  /** For a large range of whole pages, with breakpoints as they are. Returns whether all of it could be read. */
  copyFrom(tid: number, address: bigint, size: number, offset: number): boolean {
    const result = native.copyMemory(tid, address, size, this.fd as number, offset);
    if (result !== undefined && result < 0) throw Object.assign(new Error('cannot write'), { errno: result });
    this.written += result ?? 0;
    return result !== undefined;
  }

  addBlob(bytes: Buffer): Blob {
    const offset = this.reserve(bytes.length);
    if (offset !== this.batchAt + this.batch.length || this.batch.length + bytes.length > BATCH) this.flush();
    if (this.batch.length === 0) this.batchAt = offset;
    if (bytes.length > BATCH) this.write(offset, bytes);
    else this.batch.bytes(bytes);
    return [offset, bytes.length, checksum(bytes).toString('hex')];
  }

  finish(isDurable = false): void {
    this.flush();
    ftruncateSync(this.fd as number, this.size);
    if (isDurable) fdatasyncSync(this.fd as number);
    // A network file system may tell only now that it is full.
    this.close();
    renameSync(this.partial, encodeOsText(this.path));
  }

  /** Does nothing after `finish`. */
  readonly discard = (): void => {
    process.off('exit', this.discard);
    rmSync(this.partial, { force: true });
    this.close();
  };

  private flush(): void {
    this.write(this.batchAt, this.batch.finish());
    this.batch.length = 0;
  }

  private close(): void {
    const { fd } = this;
    this.fd = undefined;
    if (fd !== undefined) closeSync(fd);
  }
}

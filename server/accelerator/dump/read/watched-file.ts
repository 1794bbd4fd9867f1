import { DumpFile } from '../../../../plugins/common/dump-file';

const MIB = 1 << 20;
const LARGE = 256 * MIB;
const LINE_MS = 1000;

/** Tells the user that a large dump is being opened, and how far that has come: on a cold disk it takes a while. */
export class WatchedFile extends DumpFile {
  private progress?: { readonly say: (line: string) => void; bytes: number; dueAt: number };

  constructor(path: string, fd: number, say: (line: string) => void) {
    super(path, fd);
    if (this.size >= LARGE) say(`Reading ${path} (${Math.round(this.size / MIB)} MiB)...`);
    this.progress = { say, bytes: 0, dueAt: performance.now() + LINE_MS };
  }

  opened(): void {
    this.progress = undefined;
  }

  override readAvailable(offset: number, length: number): Buffer {
    const bytes = super.readAvailable(offset, length);
    const { progress } = this;
    if (!progress) return bytes;
    progress.bytes += bytes.length;
    if (performance.now() > progress.dueAt) {
      progress.say(`Still reading: ${(progress.bytes / MIB).toFixed(1)} MiB of its tables and modules so far`);
      progress.dueAt = performance.now() + LINE_MS;
    }
    return bytes;
  }
}

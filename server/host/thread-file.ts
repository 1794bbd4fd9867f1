// A thread's file under /proc. Clients ask about every thread at every stop, so the files stay open while descriptors are plentiful.
import { closeSync, openSync, readFileSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { native } from '../../native/host-addon';

const [ALWAYS_KEPT, MOST_KEPT] = [16, 2048];
const buffer = Buffer.alloc(1024);
let openFiles = 0;
let allowance: number | undefined;

function halfOfLimit(): number {
  return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? 0) / 2;
}

function areTooManyOpen(): boolean {
  if (openFiles <= ALWAYS_KEPT) return false;
  allowance ??= Math.min(MOST_KEPT, halfOfLimit());
  return openFiles > allowance;
}

export class ThreadFile {
  private fd?: number;

  constructor(
    private readonly pid: number,
    private readonly tid: number,
    private readonly name: 'comm' | 'stat',
  ) {}

  /** Without its last newline. */
  read(): string {
    try {
      if (this.fd === undefined) {
        this.fd = openSync(`/proc/${this.pid}/task/${this.tid}/${this.name}`, 'r');
        openFiles++;
      }
      const size = native.readAt(this.fd, buffer, 0n);
      if (areTooManyOpen()) this.close();
      return decodeOsText(buffer, size - 1);
    } catch {
      return ''; // It has just exited, or is an outsider.
    }
  }

  close(): void {
    if (this.fd === undefined) return;
    closeSync(this.fd);
    this.fd = undefined;
    openFiles--;
  }
}

const FIRST_SIZE = 1024;
const GROWTH = 4;

/**
 * gdb asks for a whole packet of a file when it needs a few bytes. A short reply is legal, so where bytes are dear it
 * gets more only as it goes on reading in order.
 */
export class ReadAhead {
  private last?: { readonly fd: number; readonly end: number; readonly size: number };

  limit(fd: number, offset: number, wanted: number): number {
    const { last } = this;
    const size = Math.min(wanted, last?.fd === fd && last.end === offset ? GROWTH * last.size : FIRST_SIZE);
    this.last = { fd, end: offset + size, size: Math.max(size, FIRST_SIZE) };
    return size;
  }
}

import { unlessGone } from '../../target/errors';
import { wordBytes } from '../../target/registers';
import type { Tracee } from '../tracee';

/** The bytes of its `pthread_t`, in hex. In glibc and musl that is the thread pointer, whose first word points to itself. */
export function threadHandle({ registers, process }: Tracee): string | undefined {
  return unlessGone(() => {
    const pointer = registers.get('fs_base');
    return pointer !== 0n && process.reader.word(pointer) === pointer ? wordBytes(pointer).toString('hex') : undefined;
  });
}

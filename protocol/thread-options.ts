import { type Field, field, hexNumber, list, parseField, threadId } from './syntax';
import type { ThreadId } from './thread-id';

export const THREAD_OPTION = { clone: 1, exit: 2 } as const;

/** One entry of `QThreadOptions`. Without a thread it is for all. */
export interface WireThreadOptions {
  readonly bits: number;
  readonly thread?: ThreadId;
}

const entry = field('OPTIONS[:THREAD]', `${hexNumber.pattern}(?::${threadId.pattern})?`, (text): WireThreadOptions => {
  const [bits = '', thread] = text.split(':');
  return { bits: parseField(hexNumber, bits), thread: thread === undefined ? undefined : threadId.decode(thread) };
});

export const threadOptions: Field<WireThreadOptions[]> = list(';', entry);

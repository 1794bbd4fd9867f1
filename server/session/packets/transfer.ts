import type { DataReply } from '../connection';
import { chunk } from '../packet';
import type { Session } from '../session';

/** A part of an object that is made anew when its first part is asked for. */
export function documentChunk(
  session: Session,
  name: string,
  [offset, length]: readonly [number, number],
  make: () => string | Buffer,
): DataReply {
  const whole = (offset > 0 && session.documents.get(name)) || Buffer.from(make());
  session.documents.set(name, whole);
  return chunk(whole, offset, length);
}

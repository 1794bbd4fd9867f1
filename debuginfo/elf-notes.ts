import { ByteReader } from './byte-reader';
import { ByteWriter } from './byte-writer';

export interface Note {
  readonly owner: string;
  readonly type: number;
  readonly content: Buffer;
}

export function* parseNotes(bytes: Buffer): Iterable<Note> {
  for (const reader = new ByteReader(bytes); !reader.atEnd; ) {
    const [nameSize, size, type] = [reader.number(4), reader.number(4), reader.number(4)];
    const owner = reader.bytes(nameSize + (-nameSize & 3)).toString('latin1', 0, Math.max(nameSize - 1, 0));
    yield { owner, type, content: reader.bytes(size) };
    if (!reader.atEnd) reader.skip(-size & 3);
  }
}

export function encodeNotes(notes: readonly Note[]): Buffer {
  const out = new ByteWriter();
  for (const { owner, type, content } of notes) {
    for (const word of [owner.length + 1, content.length, type]) out.integer(word, 4);
    out.string(owner).align(4).bytes(content).align(4);
  }
  return out.finish();
}

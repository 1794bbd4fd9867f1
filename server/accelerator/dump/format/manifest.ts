// What our cores hold beyond an ordinary one. Users keep them for ever: docs/core-format.md says what may change.
import { createHash } from 'node:crypto';
import type { Note } from '../../../../debuginfo/elf-notes';
import { FormatError } from '../../../../debuginfo/errors';
import type { DeviceFault, Dim3, LaneId, Launch, Wave } from '../../../../plugins/api';
import type { Extent } from '../../../../plugins/common/dumped-memory';
import { count, encodeJson, flag, integer, list, object, optional, text, tuple, word } from './decoders';

const FORMAT_VERSION = 1;
/** Follows the ELF header, so that a core whose notes are damaged is still known for one of ours. */
export const SIGNATURE: Buffer = Buffer.from('accel-server core\0');
/** Some readers go by a note's type alone, so it is none of Linux's. */
const NOTE = { owner: 'ACCEL', type: 0x4143434c, checkAt: 4, jsonAt: 12 };

/** A part of the file, and the `checksum` of its bytes in hex. */
export type Blob = readonly [offset: number, size: number, check: string];

export interface SavedLaunch extends Launch {
  /** False for one that only its waves name. */
  readonly isListed: boolean;
  /** A state record with the memory that its waves share. */
  readonly state?: Blob;
  /** The generic pointer to address 0 of each space, for its lanes. */
  readonly bases?: readonly Omit<PointerWindow, 'size'>[];
}

export interface SavedWave extends Omit<Wave, 'launch'> {
  /** An index into the launches. */
  readonly launch: number;
  readonly state: Blob;
  /** A state record with the memory that its block shares. */
  readonly blockState?: Blob;
}

/** The generic pointers from `base` on stand for the addresses of a space from 0 on. */
export interface PointerWindow {
  readonly space: string;
  readonly base: bigint;
  readonly size: number;
}

export interface SavedModule {
  readonly name: string;
  readonly bias: bigint;
  readonly image: Blob;
}

export interface SavedDevice {
  readonly plugin: string;
  readonly name: string;
  /** State records name registers and spaces by their indexes here. */
  readonly registers: readonly string[];
  readonly spaces: readonly string[];
  /** If not, call stacks come from the modules' call frame information. */
  readonly hasCallStacks: boolean;
  readonly modules: readonly SavedModule[];
  readonly launches: readonly SavedLaunch[];
  readonly waves: readonly SavedWave[];
  readonly faults: readonly Omit<DeviceFault, 'kind'>[];
  readonly windows: readonly PointerWindow[];
  /** Memory of the whole device that the host cannot read as its own. */
  readonly memory: readonly (Extent & { readonly space: string })[];
}

export interface SavedThread {
  readonly tid: number;
  readonly name: string;
  /** For a thread that could not be stopped: the only registers whose values in its notes are real. */
  readonly knownRegisters?: readonly string[];
}

export interface Manifest {
  readonly writer: string;
  /** `small` or `full`. */
  readonly kind: string;
  /** In ISO 8601. */
  readonly time: string;
  readonly host: string;
  readonly pid: number;
  /** The text of /proc/PID/maps. */
  readonly maps: string;
  readonly threads: readonly SavedThread[];
  readonly devices: readonly SavedDevice[];
  /** What went wrong while it was written. */
  readonly warnings: readonly string[];
}

const blob = tuple<Blob>(count, count, text);
const dim3 = tuple<Dim3>(count, count, count);

const launch = object<SavedLaunch>({
  id: integer,
  entry: word,
  grid: dim3,
  block: dim3,
  blocksDone: optional(count),
  cluster: optional(dim3),
  isListed: flag,
  state: optional(blob),
  bases: optional(list(object<Omit<PointerWindow, 'size'>>({ space: text, base: word }))),
});

const wave = object<SavedWave>({
  id: count,
  launch: count,
  blockIndex: dim3,
  blockSize: dim3,
  firstThread: count,
  width: optional(count),
  pc: word,
  reachedPc: optional(word),
  cluster: optional(object<NonNullable<Wave['cluster']>>({ index: dim3, size: dim3 })),
  live: word,
  active: word,
  atBarrier: optional(word),
  state: blob,
  blockState: optional(blob),
});

const device = object<SavedDevice>({
  plugin: text,
  name: text,
  registers: list(text),
  spaces: list(text),
  hasCallStacks: flag,
  modules: list(object<SavedModule>({ name: text, bias: word, image: blob })),
  launches: list(launch),
  waves: list(wave),
  faults: list(
    object<SavedDevice['faults'][number]>({
      lane: object<LaneId>({ wave: count, lane: count }),
      signal: count,
      description: text,
      faultPc: optional(word),
    }),
  ),
  windows: list(object<PointerWindow>({ space: text, base: word, size: count })),
  memory: list(object<SavedDevice['memory'][number]>({ space: text, address: word, offset: count, size: count })),
});

const manifest = object<Manifest>({
  writer: text,
  kind: text,
  time: text,
  host: text,
  pid: count,
  maps: text,
  threads: list(object<SavedThread>({ tid: count, name: text, knownRegisters: optional(list(text)) })),
  devices: list(device),
  warnings: list(text),
});

/** The first 8 bytes of the SHA-256. */
export function checksum(...parts: readonly Buffer[]): Buffer {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(part);
  return hash.digest().subarray(0, 8);
}

/** What the manifest's checksum covers besides the manifest. */
export interface CoreTables {
  readonly programHeaders: Buffer;
  /** The notes before the manifest's, as they are in the file. */
  readonly earlierNotes: Buffer;
}

export const isManifest = ({ owner, type }: Note): boolean => owner === NOTE.owner && type === NOTE.type;

/** `seal` fills in the checksum, which changes no size. */
export function manifestNote(value: Manifest): { note: Note; seal(tables: CoreTables): void } {
  const content = Buffer.concat([Buffer.alloc(NOTE.jsonAt), encodeJson(value)]);
  content.writeUInt32LE(FORMAT_VERSION);
  return {
    note: { owner: NOTE.owner, type: NOTE.type, content },
    seal: (tables) => void checkOf(content, tables).copy(content, NOTE.checkAt),
  };
}

function checkOf(content: Buffer, { programHeaders, earlierNotes }: CoreTables): Buffer {
  return checksum(programHeaders, earlierNotes, content.subarray(NOTE.jsonAt));
}

export function readManifest({ content }: Note, tables: CoreTables): Manifest {
  const version = content.length >= NOTE.jsonAt ? content.readUInt32LE() : 0;
  if (version > FORMAT_VERSION)
    throw new FormatError(`it has version ${version} of the format, and this release reads up to ${FORMAT_VERSION}`);
  if (version === 0 || !checkOf(content, tables).equals(content.subarray(NOTE.checkAt, NOTE.jsonAt)))
    throw new FormatError('it is damaged: its tables do not match their checksum');
  try {
    return manifest(JSON.parse(content.toString('utf8', NOTE.jsonAt)), 'the whole');
  } catch (error) {
    throw new FormatError(`its manifest cannot be read: ${(error as Error).message}`);
  }
}

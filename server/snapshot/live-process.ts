// A running process, read through /proc without tracing it.
import { closeSync, openSync, readFileSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { readLink } from '../../bytes/paths';
import { native } from '../../native/host-addon';
import { readEnvironment } from '../../plugins/common/environment';
import { openersOf, openRegular } from '../host/files';
import { type Mapping, parseMappings } from '../linux/mappings';
import { type Environment, parseEnvironment, startingEnvironment } from '../linux/ranks';
import { type AddressSpace, type ImageCache, isLibcCode, MappedImages } from '../linux/stacks/mapped-images';
import { type Calls, MAX_FRAMES } from '../linux/stacks/unwind';
import type { Stack } from '../report/samples';
import { badAddress, unlessGone } from '../target/errors';

const LOST_CALLERS = { function: '<callers unknown>' };
const TOO_DEEP = { function: `<more than ${MAX_FRAMES} frames>` };

export class LiveProcess implements AddressSpace {
  readonly mappings: readonly Mapping[];
  readonly images: MappedImages;
  private readonly memory: number;

  /** `tid` is a thread that lives, since the leader's files go blank if it exits first. Throws Node's errors. */
  constructor(
    readonly pid: number,
    private readonly tid: number,
    cache: ImageCache,
  ) {
    this.mappings = parseMappings(decodeOsText(readFileSync(`/proc/${tid}/maps`)));
    this.memory = openSync(`/proc/${tid}/mem`, 'r');
    this.images = new MappedImages(this, cache);
  }

  close(): void {
    closeSync(this.memory);
  }

  read(address: bigint, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, Math.max(native.readAt(this.memory, bytes, address), 0));
  }

  openers(file: Mapping | string): (() => number)[] {
    const { tid } = this;
    const ours = (path: string) => (): number => openRegular(0, path);
    if (typeof file === 'string') return openersOf(tid, file);
    // map_files takes a capability.
    const kept = `/proc/${tid}/map_files/${file.start.toString(16)}-${file.end.toString(16)}`;
    return [ours(kept), ...openersOf(tid, file.name ?? ''), ours(`/proc/${tid}/exe`)];
  }

  stackOf({ pcs, reachesStart }: Calls): Stack {
    const frames = pcs.flatMap((pc) => this.images.framesAt(pc));
    return reachesStart ? frames : [...frames, pcs.length === MAX_FRAMES ? TOO_DEEP : LOST_CALLERS];
  }

  /** As it is now, if that can be found: a rank may set its own variables, or write a title over those it started with. */
  environment(): Environment {
    const read = (address: bigint, length: number): Buffer => {
      const bytes = this.read(address, length);
      if (bytes.length < length) throw badAddress(address);
      return bytes;
    };
    const variable = (mapping: Mapping | undefined): bigint | undefined =>
      mapping && (this.images.findVariable('__environ', mapping) ?? this.images.findVariable('environ', mapping));
    const program = this.programPath();
    // A program that names the variable has the only live copy.
    const address =
      variable(this.mappings.find(({ name }) => name === program)) ?? variable(this.mappings.find(isLibcCode));
    const entries = address === undefined ? undefined : unlessGone(() => readEnvironment(address, read));
    return entries?.length ? parseEnvironment(entries) : startingEnvironment(this.tid);
  }

  private programPath(): string | undefined {
    try {
      return readLink(`/proc/${this.tid}/exe`);
    } catch {
      return undefined; // It has exited.
    }
  }
}

// The host's memory with each `__device__` variable in place of its placeholder.
import { TargetError, unlessGone } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import type { Memory, MemoryRegion, Viewpoint } from '../../target/target';
import { applyPatches } from '../facade/announce/jit-hooks';
import type { Presentation } from '../facade/presentation';
import { CACHE_LINE } from '../facade/windows';
import type { EmbeddedFiles, KnownPlaceholder } from './embedded-files';
import { isFor } from './placeholders';

const refusal = ({ name }: KnownPlaceholder, cause: string): TargetError =>
  new TargetError('bad-address', `${name} is a variable of the device, ${cause}`);

export class DeviceVariables implements Memory {
  constructor(
    private readonly memory: Memory,
    private readonly presentation: Presentation,
    private readonly files: EmbeddedFiles,
  ) {}

  read(from: Viewpoint, address: bigint, length: number): Buffer {
    const found = this.files.placeholdersIn(address, length);
    if (found.length === 0) return this.memory.read(from, address, length);
    const isLine = length === CACHE_LINE && this.presentation.client.options.profile.readsLines;
    const patches = found.flatMap((placeholder) => {
      const start = placeholder.start > address ? placeholder.start : address;
      const size = Math.min(Number(placeholder.end - start), length - Number(start - address));
      const read = (): Buffer => this.valueOf(from, placeholder, start - placeholder.start, size);
      // A read that only runs over it is for the host's own variables too, and must not fail.
      const bytes = start === address && !isLine ? this.presentation.explaining(read) : unlessGone(read);
      return bytes ? { address: start, bytes } : [];
    });
    return applyPatches(this.memory.read(from, address, length), address, patches);
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    const [placeholder] = this.files.placeholdersIn(address, bytes.length);
    if (!placeholder) return this.memory.write(from, address, bytes);
    this.presentation.explaining(() => {
      if (address < placeholder.start || address + BigInt(bytes.length) > placeholder.end)
        throw refusal(placeholder, 'and cannot be written along with its neighbours');
      const start = this.placeOf(placeholder);
      if (start === undefined) throw refusal(placeholder, 'and its module is not loaded');
      this.memory.write(from, start + address - placeholder.start, bytes);
    });
  }

  region(pid: number, address: bigint): MemoryRegion {
    return this.memory.region(pid, address);
  }

  /** Nothing ever accesses a placeholder. */
  refuseWatch(address: bigint, length: number): void {
    this.presentation.explaining(() => {
      const [placeholder] = this.files.placeholdersIn(address, length);
      if (placeholder) throw refusal(placeholder, 'so select a lane to watch it');
    });
  }

  private valueOf(from: Viewpoint, placeholder: KnownPlaceholder, offset: bigint, size: number): Buffer {
    const start = this.placeOf(placeholder);
    const bytes =
      start === undefined
        ? placeholder.initial?.subarray(Number(offset))
        : this.memory.read(from, start + offset, size);
    if (!bytes || bytes.length < size) throw refusal(placeholder, 'and its module is not loaded');
    return Buffer.from(bytes.subarray(0, size));
  }

  /** On the device that the user last worked with, of those that have it. Undefined if none has loaded it. */
  private placeOf(placeholder: KnownPlaceholder): bigint | undefined {
    const { session, hasNamesake, pointer } = placeholder;
    if (pointer) return new MemoryReader(this.memory, { pid: session.pid }).word(pointer) || undefined;
    const ambiguous = 'and several have that name, so select a lane';
    if (hasNamesake) throw refusal(placeholder, ambiguous);
    for (const { model } of this.presentation.byFocus().filter(({ model }) => model.plugin === session.plugin)) {
      const places = model.modules
        .all()
        .flatMap(({ code, bias }) =>
          code.symbols().flatMap((each) => (isFor(each, placeholder) ? each.value + bias : [])),
        );
      if (new Set(places).size > 1) throw refusal(placeholder, ambiguous);
      if (places.length > 0) return places[0];
    }
    if (session.seesEveryModule) return undefined;
    throw refusal(placeholder, 'which cannot be read');
  }
}

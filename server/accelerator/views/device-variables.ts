// The host's memory with each `__device__` variable in place of its placeholder.
import type { Client } from '../../target/client';
import { TargetError } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import type { Memory, MemoryRegion, Viewpoint } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { applyPatches } from '../facade/announce/jit-hooks';
import { explain, explaining } from '../facade/refusals';
import type { ShownDevice } from '../facade/shown-device';
import { CACHE_LINE } from '../facade/windows';
import type { EmbeddedFiles, KnownPlaceholder } from './embedded-files';
import { isFor } from './placeholders';

export interface VariablesContext {
  readonly client: Client;
  readonly settings: LaneSettings;
  /** The one that the user last worked with comes first. */
  byFocus(): readonly ShownDevice[];
}

class Refusal extends TargetError {
  constructor({ name }: KnownPlaceholder, cause: string) {
    super('bad-address', `${name} is a variable of the device, ${cause}`);
  }
}

class Ambiguity extends Refusal {
  constructor(placeholder: KnownPlaceholder) {
    super(placeholder, 'and several have that name, so select a lane');
  }
}

export class DeviceVariables implements Memory {
  constructor(
    private readonly memory: Memory,
    private readonly context: VariablesContext,
    private readonly files: EmbeddedFiles,
  ) {}

  read(from: Viewpoint, address: bigint, length: number): Buffer {
    const found = this.files.placeholdersIn(address, length);
    if (found.length === 0) return this.memory.read(from, address, length);
    const isLine = length === CACHE_LINE && this.context.client.options.profile.readsLines;
    const patches = found.flatMap((placeholder) => {
      const start = placeholder.start > address ? placeholder.start : address;
      const size = Math.min(Number(placeholder.end - start), length - Number(start - address));
      try {
        return { address: start, bytes: this.valueOf(from, placeholder, Number(start - placeholder.start), size) };
      } catch (error) {
        if (!(error instanceof TargetError)) throw error;
        // A read that only runs over it is for the host's own variables too. But any of a line may be what lldb shows.
        if (isLine ? !(error instanceof Ambiguity) : start !== address) return [];
        explain(this.context.settings, error.message);
        throw error;
      }
    });
    return applyPatches(this.memory.read(from, address, length), address, patches);
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    const [placeholder] = this.files.placeholdersIn(address, bytes.length);
    if (!placeholder) return this.memory.write(from, address, bytes);
    explaining(this.context.settings, () => {
      if (address < placeholder.start || address + BigInt(bytes.length) > placeholder.end)
        throw new Refusal(placeholder, 'and cannot be written along with its neighbours');
      const [start, other] = this.placesOf(placeholder);
      if (other !== undefined || placeholder.namesakes.length > 1) throw new Ambiguity(placeholder);
      if (start === undefined) throw new Refusal(placeholder, 'and its module is not loaded');
      this.memory.write(from, start + address - placeholder.start, bytes);
    });
  }

  region(pid: number, address: bigint): MemoryRegion {
    return this.memory.region(pid, address);
  }

  /** Nothing ever accesses a placeholder. */
  refuseWatch(address: bigint, length: number): void {
    explaining(this.context.settings, () => {
      const [placeholder] = this.files.placeholdersIn(address, length);
      if (placeholder) throw new Refusal(placeholder, 'so select a lane to watch it');
    });
  }

  /** Nothing tells which of several variables of one name it stands for, which matters only if they differ. */
  private valueOf(from: Viewpoint, placeholder: KnownPlaceholder, offset: number, size: number): Buffer {
    const loaded = this.placesOf(placeholder).map((start) => this.memory.read(from, start + BigInt(offset), size));
    const unloaded = loaded.length < placeholder.namesakes.length ? placeholder.namesakes : [];
    const values = [...loaded, ...unloaded.map(({ initial }) => initial?.subarray(offset, offset + size))];
    const value = values.find((each) => each?.length === size);
    if (!value) throw new Refusal(placeholder, 'and its module is not loaded');
    if (!values.every((each) => each?.equals(value))) throw new Ambiguity(placeholder);
    return Buffer.from(value);
  }

  /** On the device that the user last worked with, of those that have loaded it. */
  private placesOf(placeholder: KnownPlaceholder): bigint[] {
    const { session, pointer } = placeholder;
    if (pointer) return [new MemoryReader(this.memory, { pid: session.pid }).word(pointer)].filter(Boolean);
    for (const { model } of this.context.byFocus().filter(({ model }) => model.plugin === session.plugin)) {
      const places = model.modules
        .all()
        .flatMap(({ code, bias }) =>
          code.symbols().flatMap((each) => (isFor(each, placeholder) ? each.value + bias : [])),
        );
      if (places.length > 0) return [...new Set(places)];
    }
    if (session.seesEveryModule) return [];
    throw new Refusal(placeholder, 'which cannot be read');
  }
}

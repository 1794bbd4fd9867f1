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
import { append, keyOf, type LoadedVariable, type LoadedVariables, loadedVariables } from './module-variables';
import type { Original } from './placeholders';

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

const AMBIGUOUS = 'and several have that name, so select a lane';

/** Where the variable of a placeholder may be. */
interface Candidates {
  readonly places: readonly bigint[];
  /** Those that may not be loaded. */
  readonly unloaded: readonly Original[];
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
    const patches: { address: bigint; bytes: Buffer }[] = [];
    // Static variables of one name have the same answer.
    const values = new Map<readonly Original[], Buffer>();
    for (const placeholder of found) {
      const start = placeholder.start > address ? placeholder.start : address;
      const size = Math.min(Number(placeholder.end - start), length - Number(start - address));
      const isWhole = size === Number(placeholder.end - placeholder.start);
      try {
        const bytes =
          (isWhole && values.get(placeholder.originals)) ||
          this.valueOf(from, placeholder, Number(start - placeholder.start), size);
        if (isWhole) values.set(placeholder.originals, bytes);
        patches.push({ address: start, bytes });
      } catch (error) {
        if (!(error instanceof TargetError)) throw error;
        // A read that only runs over it is for the host's own variables too. But any of a line may be what lldb shows,
        // and it would take what a short one lacks for zeros.
        if (start !== address && !isLine) continue;
        explain(this.context.settings, error.message);
        throw error;
      }
    }
    return applyPatches(this.memory.read(from, address, length), address, patches);
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    const [placeholder] = this.files.placeholdersIn(address, bytes.length);
    if (!placeholder) return this.memory.write(from, address, bytes);
    explaining(this.context.settings, () => {
      if (address < placeholder.start || address + BigInt(bytes.length) > placeholder.end)
        throw new Refusal(placeholder, 'and cannot be written along with its neighbours');
      const { places, unloaded } = this.candidatesFor(placeholder);
      const [start] = places;
      if (start === undefined) throw new Refusal(placeholder, 'and its module is not loaded');
      if (places.length + unloaded.length > 1) throw new Refusal(placeholder, AMBIGUOUS);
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
    const { places, unloaded } = this.candidatesFor(placeholder);
    const loaded = places.map((start) => this.memory.read(from, start + BigInt(offset), size));
    const values = [...loaded, ...unloaded.map(({ initial }) => initial?.subarray(offset, offset + size))];
    const value = values.find((each) => each?.length === size);
    if (!value) throw new Refusal(placeholder, 'and its module is not loaded');
    if (!values.every((each) => each?.equals(value))) throw new Refusal(placeholder, AMBIGUOUS);
    return Buffer.from(value);
  }

  /** On the device that the user last worked with, of those that have loaded it. */
  private candidatesFor(placeholder: KnownPlaceholder): Candidates {
    const { session, pointers, originals } = placeholder;
    const { embedded } = session.plugin;
    if (!embedded || originals.length === 0)
      throw new Refusal(placeholder, "and the program's device code cannot be read");
    if (pointers.length > 0) {
      const reader = new MemoryReader(this.memory, { pid: session.pid });
      const places = pointers.map((pointer) => reader.word(pointer)).filter(Boolean);
      return { places, unloaded: places.length < pointers.length ? originals : [] };
    }
    for (const { model } of this.context.byFocus().filter(({ model }) => model.plugin === session.plugin)) {
      const candidates = this.candidatesAmong(loadedVariables(model.modules, embedded), placeholder);
      if (candidates.places.length > 0) return candidates;
    }
    if (session.seesEveryModule) return { places: [], unloaded: originals };
    throw new Refusal(placeholder, 'which cannot be read');
  }

  private candidatesAmong(loaded: LoadedVariables, { originals, start, end }: KnownPlaceholder): Candidates {
    const named = [...new Set(originals.map(({ symbol }) => symbol))]
      .flatMap((symbol) => loaded.get(symbol) ?? [])
      .filter(({ size }) => size === Number(end - start));
    const byKey = new Map<string, LoadedVariable[]>();
    for (const each of named) append(byKey, keyOf(each), each);
    const unloaded = originals.filter((each) => (byKey.get(keyOf(each))?.length ?? 0) < this.files.copiesOf(each));
    const keys = new Set(originals.map(keyOf));
    // A module with only some of the marks may be another's, or this one as it was compiled for another GPU.
    const mayBeOwn = (each: LoadedVariable): boolean =>
      keys.has(keyOf(each)) || unloaded.some(({ marks }) => marks.overlaps(each.marks));
    return { places: [...new Set(named.filter(mayBeOwn).map(({ address }) => address))], unloaded };
  }
}

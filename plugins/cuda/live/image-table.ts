// The cubins that the driver has loaded. Under lazy loading one gets its code a function at a time, and each new part
// is offered as a module of its own, so that the client's breakpoints in the earlier ones stay as they are.
import { CodeObject, rangeOf } from '../../../debuginfo/code-object';
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import { SHF } from '../../../debuginfo/elf-format';
import type { DeviceModule } from '../../api';
import { SlimImages } from '../cubin/slim-image';
import type { DebugApi } from './debug-api';

const RELOCATED = 1;

export interface ImageId {
  readonly gpu: number;
  readonly context: bigint;
  readonly module: bigint;
}

export interface Image extends ImageId {
  readonly handle: bigint;
  readonly size: number;
  readonly offeredSections: Set<number>;
  readonly code: Range[];
  /** Its `__device__` variables. */
  readonly data: Range[];
  readonly modules: DeviceModule[];
  readonly copies: SlimImages;
}

export class ImageTable {
  private images: Image[] = [];
  private lastId = 0;
  /** Of the last image. Fresh memory for each batch of a large cubin costs more than the rest of the work on it. */
  private fetched?: { readonly image: Image; readonly bytes: Buffer };
  private recentCode?: CodeObject;
  private readonly codeObjects = new WeakMap<DeviceModule, CodeObject>();

  constructor(
    private readonly api: DebugApi,
    private readonly warn: (message: string) => void,
  ) {}

  add(id: ImageId, handle: bigint, size: number): Image {
    const image = {
      ...id,
      handle,
      size,
      offeredSections: new Set<number>(),
      code: [],
      data: [],
      modules: [],
      copies: new SlimImages(),
    };
    this.images.push(image);
    return image;
  }

  where(matches: (image: Image) => boolean): Image[] {
    return this.images.filter(matches);
  }

  remove(image: Image): void {
    this.recentCode = this.fetched = undefined;
    this.images = this.where((other) => other !== image);
  }

  gpusWith(address: bigint): number[] {
    return [...new Set(this.imagesWith(address).map(({ gpu }) => gpu))];
  }

  /** The place of each variable is asked for when a module is translated. This saves a call of the driver for each. */
  hasData(address: bigint): boolean {
    return this.fetched?.image.data.some((range) => contains(range, address)) === true;
  }

  /** Steps ask for one after each instruction. */
  codeAt(address: bigint): CodeObject | undefined {
    if (this.recentCode?.isCode(address)) return this.recentCode;
    for (const module of this.imagesWith(address).flatMap(({ modules }) => modules)) {
      this.recentCode = this.codeObjects.get(module) ?? new CodeObject(module.image);
      this.codeObjects.set(module, this.recentCode);
      if (this.recentCode.isCode(address)) return this.recentCode;
    }
    return undefined;
  }

  /** Undefined if no code has been loaded since the last call. */
  takeNewCode(image: Image): DeviceModule | undefined {
    if (this.fetched?.image !== image) this.fetched = { image, bytes: Buffer.alloc(image.size) };
    const { bytes } = this.fetched;
    const refusal = this.api.refusalOf('getElfImageByHandle', image.gpu, image.handle, RELOCATED, bytes, image.size);
    if (refusal) return void this.warn(`a module's code will have no names and take no breakpoints: ${refusal}`);
    const elf = new ElfFile(bufferSource(bytes));
    const sections = elf.sections();
    const fresh = [...sections.keys()].filter((i) => sections[i]?.address && !image.offeredSections.has(i));
    const added = fresh.flatMap((i) => sections[i] ?? []);
    const code = added.filter(({ flags }) => flags & SHF.execute).map(rangeOf);
    if (code.length === 0) return undefined;
    for (const index of fresh) image.offeredSections.add(index);
    const id = ++this.lastId;
    image.code.push(...code);
    image.data.push(...added.filter(({ name }) => name.startsWith('.nv.global')).map(rangeOf));
    const module = {
      id,
      name: `cubin ${id} of GPU ${image.gpu}`,
      image: image.copies.copy(bytes, new Set(fresh), elf),
      bias: 0n,
      isAddition: image.modules.length > 0,
    };
    image.modules.push(module);
    return module;
  }

  private imagesWith(address: bigint): Image[] {
    return this.where(({ code }) => code.some((range) => contains(range, address)));
  }
}

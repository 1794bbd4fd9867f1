import { type CodeObject, rangeOf, type SourceFrame } from '../../../debuginfo/code-object';
import { AT } from '../../../debuginfo/dwarf/constants';
import { contains, type Entry, type Expression, type LocationEntry, type Range } from '../../../debuginfo/dwarf/model';
import type { ElfSymbol } from '../../../debuginfo/elf-format';
import type { DeviceModule } from '../../../plugins/api';
import { nameParts } from '../../../plugins/common/demangle';
import { type CachedImage, cachedImage } from './image-cache';
import type { Spaces } from './spaces';
import { locationsOf } from './variables';

/** Freed along with the symbols. */
const kernelsBySymbols = new WeakMap<readonly ElfSymbol[], readonly ElfSymbol[]>();

/** A module at its place on the device. Addresses here are the device's. */
export class LoadedModule {
  readonly name: string;
  readonly bias: bigint;
  readonly image: CachedImage;
  readonly code: CodeObject;
  readonly codeRanges: readonly Range[];
  private readonly frameBases = new Map<bigint, Expression | undefined>();
  private readonly inKernel = new Map<bigint, boolean>();
  private hasWarned = false;

  constructor(
    private readonly module: DeviceModule,
    readonly spaces: Spaces,
    private readonly warn: (message: string) => void,
  ) {
    ({ name: this.name, bias: this.bias } = module);
    this.image = cachedImage(module.pieces ?? module.image, spaces.device.conventions);
    this.code = this.image.code;
    this.codeRanges = this.code.codeSections
      .map(rangeOf)
      .map(({ start, end }) => ({ start: start + this.bias, end: end + this.bias }));
  }

  get isAddition(): boolean {
    return this.module.isAddition === true;
  }

  kernels(): readonly ElfSymbol[] {
    const { code, spaces } = this;
    const kernels =
      kernelsBySymbols.get(code.symbols()) ??
      code.symbols().filter((symbol) => {
        const section = code.elf.sections()[symbol.section];
        const isKernel = (): unknown => section && spaces.device.conventions.isKernel(symbol, section, code);
        return code.isCode(symbol.value) && code.tolerating(false, isKernel);
      });
    kernelsBySymbols.set(code.symbols(), kernels);
    return kernels;
  }

  /** In a cubin a kernel's symbol also covers the functions that follow it in its section. */
  isInKernel(pc: bigint): boolean {
    let answer = this.inKernel.get(pc);
    if (answer === undefined) {
      const symbols = this.code.functionSymbolsAt(pc - this.bias);
      answer = symbols.length > 0 && symbols.every((symbol) => this.kernels().includes(symbol));
      this.inKernel.set(pc, answer);
    }
    return answer;
  }

  describe(pc: bigint): readonly SourceFrame[] {
    const frames = this.code.describe(pc - this.bias);
    // Where only a symbol names the function, perhaps after a compiler's prefix.
    const mangled = /^(?:.*\$)?(_Z[\w.]+)/;
    return frames.map((frame) =>
      mangled.test(frame.function)
        ? { ...frame, function: frame.function.replace(mangled, (_, symbol) => nameParts(symbol).join('::')) }
        : frame,
    );
  }

  functionAt(pc: bigint): Entry | undefined {
    return this.code.functionAt(pc - this.bias);
  }

  inlinedCallAt(pc: bigint): Range | undefined {
    const range = this.code.inlinedCallAt(pc - this.bias);
    return range && { start: range.start + this.bias, end: range.end + this.bias };
  }

  frameBaseAt(pc: bigint): Expression | undefined {
    if (!this.frameBases.has(pc)) {
      const bases = locationsOf(this.functionAt(pc)?.attributes.get(AT.frameBase));
      this.frameBases.set(pc, bases.find((each) => contains(each, pc - this.bias))?.expression);
    }
    return this.frameBases.get(pc);
  }

  /** In standard or LLVM's heterogeneous DWARF, at the image's addresses. */
  locationsOf(variable: Entry): readonly LocationEntry[] {
    const locations = locationsOf(variable.attributes.get(AT.location));
    return this.spaces.device.conventions.refineLocations?.(locations, variable, this.module) ?? locations;
  }

  tellOfProblem(): void {
    if (!this.code.problem || this.hasWarned) return;
    this.hasWarned = true;
    this.warn(`${this.name}: some debug information cannot be used: ${this.code.problem}`);
  }
}

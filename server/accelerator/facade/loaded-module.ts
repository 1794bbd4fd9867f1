import { type CodeObject, rangeOf, type SourceFrame } from '../../../debuginfo/code-object';
import { OP } from '../../../debuginfo/dwarf/constants';
import { type Entry, type Expression, operation, type Range } from '../../../debuginfo/dwarf/model';
import type { ElfSymbol } from '../../../debuginfo/elf-format';
import type { DeviceModule } from '../../../plugins/api';
import { nameParts } from '../../../plugins/common/demangle';
import type { Spaces } from '../device/spaces';
import { type CachedImage, cachedImage } from './image-cache';
import type { SymbolFilePart } from './symbol-file';
import { type ModuleContext, slotsOf, translateDwarf } from './translate-dwarf';
import type { FunctionSlots } from './variable-locations';
import { inLaneWindow } from './windows';

/** Freed along with the symbols. */
const kernelsBySymbols = new WeakMap<readonly ElfSymbol[], readonly ElfSymbol[]>();

/** A module at its place on the device. Addresses here are the device's. Nothing is translated until it is asked for. */
export class LoadedModule {
  readonly name: string;
  readonly bias: bigint;
  readonly image: CachedImage;
  readonly code: CodeObject;
  readonly codeRanges: readonly Range[];
  private readonly slotsByFunction = new WeakMap<Entry, FunctionSlots | undefined>();
  private readonly slotsByPc = new Map<bigint, FunctionSlots | undefined>();
  private readonly inKernel = new Map<bigint, boolean>();
  private hasWarned = false;

  constructor(
    private readonly module: DeviceModule,
    private readonly spaces: Spaces,
    private readonly warn: (message: string) => void,
  ) {
    ({ name: this.name, bias: this.bias } = module);
    this.image = cachedImage(module.image, spaces.device.conventions);
    this.code = this.image.code;
    this.codeRanges = this.code.codeSections
      .map(rangeOf)
      .map(({ start, end }) => ({ start: start + this.bias, end: end + this.bias }));
  }

  kernels(): readonly ElfSymbol[] {
    const { code, spaces } = this;
    const kernels =
      kernelsBySymbols.get(code.symbols()) ??
      code.symbols().filter((symbol) => {
        const section = code.elf.sections()[symbol.section];
        return section && code.isCode(symbol.value) && spaces.device.conventions.isKernel(symbol, section, code);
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

  slotsAt(pc: bigint): FunctionSlots | undefined {
    if (!this.slotsByPc.has(pc)) {
      const entry = this.functionAt(pc);
      if (entry && !this.slotsByFunction.has(entry)) {
        const slots = this.code.tolerating(undefined, () => slotsOf(entry, this.context()));
        this.slotsByFunction.set(entry, slots);
      }
      this.slotsByPc.set(pc, entry && this.slotsByFunction.get(entry));
    }
    return this.slotsByPc.get(pc);
  }

  translate(): SymbolFilePart {
    const { code, bias, spaces } = this;
    return {
      code,
      bias,
      units: code.tolerating([], () => translateDwarf(code.units(), this.context())),
      kernels: new Set(this.kernels().map(({ value }) => value)),
      hasOneAddress: ({ address }) => !spaces.windowFor(address + bias),
    };
  }

  tellOfProblem(): void {
    if (!this.code.problem || this.hasWarned) return;
    this.hasWarned = true;
    this.warn(`${this.name}: some debug information cannot be used: ${this.code.problem}`);
  }

  private context(): ModuleContext {
    const { code, bias, spaces, module } = this;
    return {
      bias,
      isCode: (address) => code.isCode(address),
      refineLocations: (locations, variable) =>
        spaces.device.conventions.refineLocations?.(locations, variable, module) ?? locations,
      staticAddress(address, dwarfSpace): Expression {
        // The linker gives a variable that it has discarded the address 0.
        if (address === bias && dwarfSpace === undefined) return [];
        const place = spaces.windowFor(address, dwarfSpace);
        return place ? inLaneWindow(place.tag, place.offset) : [operation(OP.addr, address)];
      },
    };
  }
}

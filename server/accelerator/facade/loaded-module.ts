import { CodeObject, rangeOf, type SourceFrame } from '../../../debuginfo/code-object';
import { OP } from '../../../debuginfo/dwarf/constants';
import { type Entry, type Expression, operation, type Range } from '../../../debuginfo/dwarf/model';
import type { ElfSymbol } from '../../../debuginfo/elf-format';
import type { Conventions, DeviceModule } from '../../../plugins/api';
import type { Spaces } from '../device/spaces';
import { writeSymbolFile } from './symbol-file';
import { translateDwarf } from './translate-dwarf';
import type { FunctionSlots } from './variable-locations';
import { inLaneWindow, WINDOW, windowAddress } from './windows';

const REMEMBERED_IMAGES = 32;
/** Programs load one image many times: once for each device, or again after an unload. */
const recentObjects: CodeObject[] = [];
let lastSerial = 0;

function codeObjectFor(image: Buffer, conventions: Conventions): CodeObject {
  const known = recentObjects.find((object) => object.image.equals(image));
  if (known) return known;
  const object = new CodeObject(image, conventions.completeUnits?.bind(conventions));
  if (recentObjects.push(object) > REMEMBERED_IMAGES) recentObjects.shift();
  return object;
}

/** A module at its place on the device. Addresses here are the device's. Nothing is translated until it is asked for. */
export class LoadedModule {
  /** Unique in the server. */
  readonly serial = ++lastSerial;
  readonly name: string;
  readonly bias: bigint;
  readonly code: CodeObject;
  readonly codeRanges: readonly Range[];
  private translated?: { readonly file: Buffer; readonly slots: ReadonlyMap<Entry, FunctionSlots> };
  private readonly slotsByPc = new Map<bigint, FunctionSlots | undefined>();

  constructor(
    private readonly module: DeviceModule,
    private readonly spaces: Spaces,
    private readonly warn: (message: string) => void,
  ) {
    ({ name: this.name, bias: this.bias } = module);
    this.code = codeObjectFor(module.image, spaces.device.conventions);
    this.codeRanges = this.code.codeSections
      .map(rangeOf)
      .map(({ start, end }) => ({ start: start + this.bias, end: end + this.bias }));
  }

  /** Where clients read the symbol file. */
  get symbolFileAddress(): bigint {
    return windowAddress(WINDOW.symbolFiles, this.serial % 2 ** 20, 0);
  }

  symbolFile(): Buffer {
    return this.translation().file;
  }

  kernels(): ElfSymbol[] {
    const sections = this.code.elf.sections();
    return this.code.symbols().filter((symbol) => {
      const section = sections[symbol.section];
      return section && this.code.isCode(symbol.value) && this.spaces.device.conventions.isKernel(symbol, section);
    });
  }

  describe(pc: bigint): readonly SourceFrame[] {
    return this.code.describe(pc - this.bias);
  }

  functionAt(pc: bigint): Entry | undefined {
    return this.code.functionAt(pc - this.bias);
  }

  slotsAt(pc: bigint): FunctionSlots | undefined {
    if (!this.slotsByPc.has(pc)) {
      const entry = this.functionAt(pc);
      this.slotsByPc.set(pc, entry && this.translation().slots.get(entry));
    }
    return this.slotsByPc.get(pc);
  }

  private translation(): NonNullable<LoadedModule['translated']> {
    if (this.translated) return this.translated;
    const { code } = this;
    this.translated = code.tolerating(undefined, () => this.translate(code.units())) ?? this.translate([]);
    if (code.problem) this.warn(`${this.name}: some debug information cannot be used: ${code.problem}`);
    return this.translated;
  }

  private translate(original: readonly Entry[]): NonNullable<LoadedModule['translated']> {
    const { code, bias, spaces, module } = this;
    const { units, slots } = translateDwarf(original, {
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
    });
    const hasOneAddress = ({ address }: { address: bigint }): boolean => !spaces.windowFor(address + bias);
    return { slots, file: writeSymbolFile({ code, bias, units, kernels: this.kernels(), hasOneAddress }) };
  }
}

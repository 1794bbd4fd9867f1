// A module's debug information in the client's terms. Nothing is translated until it is asked for.
import { OP } from '../../../debuginfo/dwarf/constants';
import { contains, type Entry, operation } from '../../../debuginfo/dwarf/model';
import { unlessMissing } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';
import { occupiedCode } from '../model/occupied-code';
import { losesResult } from './return-value';
import type { SymbolFilePart } from './symbol-file';
import { type ModuleContext, slotsOf, translateDwarf } from './translate-dwarf';
import type { FunctionSlots } from './variable-locations';
import { inLaneWindow, spaceWindow } from './windows';

interface KnownSlots {
  readonly byFunction: WeakMap<Entry, FunctionSlots | undefined>;
  readonly byPc: Map<bigint, FunctionSlots | undefined>;
}

const LARGE = 256 << 10;
const knownSlots = new WeakMap<LoadedModule, KnownSlots>();

function contextOf(module: LoadedModule): ModuleContext {
  const { code, bias, spaces } = module;
  return {
    bias,
    isAddition: module.isAddition,
    isCode: (address) => code.isCode(address),
    locationsOf: (variable) => module.locationsOf(variable),
    losesResult: (subprogram) => losesResult(subprogram, spaces.device.conventions),
    staticAddress(address, dwarfSpace, hasFrame) {
      // The linker gives a variable that it has discarded the address 0.
      if (address === bias && dwarfSpace === undefined) return [];
      const at = unlessMissing(() => spaces.privateAddress(address, dwarfSpace) ?? 'shared by all');
      // Given an address alone, gdb would take a host's variable of the same name for a copy of this one, and show that.
      if (typeof at !== 'object') return at ? [operation(OP.addr, address), operation(OP.plusUconst, 0)] : [];
      // Parameters may start anywhere, so lldb may need a skew that is known only when they are read.
      if (hasFrame && spaces.named(at.space).scope === 'launch') return undefined;
      return inLaneWindow(spaceWindow(spaces.list, at, 0, 0));
    },
  };
}

export function slotsAt(module: LoadedModule, pc: bigint): FunctionSlots | undefined {
  if (!knownSlots.has(module)) knownSlots.set(module, { byFunction: new WeakMap(), byPc: new Map() });
  const { byFunction, byPc } = knownSlots.get(module) as KnownSlots;
  if (!byPc.has(pc)) {
    const entry = module.functionAt(pc);
    if (entry && !byFunction.has(entry))
      byFunction.set(
        entry,
        module.code.tolerating(undefined, () => slotsOf(entry, contextOf(module))),
      );
    byPc.set(pc, entry && byFunction.get(entry));
  }
  return byPc.get(pc);
}

export function withoutUnits(module: LoadedModule): SymbolFilePart {
  const { code, bias, spaces } = module;
  return {
    code,
    bias,
    units: [],
    outermost: new Set(spaces.device.execution ? [] : module.kernels().map(({ value }) => value)),
    hasOneAddress: ({ address }) => !spaces.privateAddress(address + bias),
  };
}

/** A dump's functions in which no lane is will never have a frame. Finding them is worth it for a large module. */
function neverHasFrame(module: LoadedModule): ModuleContext['neverHasFrame'] {
  const { code, bias, spaces } = module;
  const pcs = code.weight > LARGE && code.elf.section('.debug_info') ? occupiedCode(spaces.device) : undefined;
  return pcs && ((ranges) => !pcs.some((pc) => ranges.some((range) => contains(range, pc - bias))));
}

export function translateModule(module: LoadedModule): SymbolFilePart {
  const context = { ...contextOf(module), neverHasFrame: neverHasFrame(module) };
  return {
    ...withoutUnits(module),
    units: module.code.tolerating([], () => translateDwarf(module.code.units(), context)),
  };
}

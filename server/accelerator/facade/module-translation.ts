// A module's debug information in the client's terms. Nothing is translated until it is asked for.
import { OP } from '../../../debuginfo/dwarf/constants';
import { type Entry, operation } from '../../../debuginfo/dwarf/model';
import { SHF } from '../../../debuginfo/elf-format';
import { unlessMissing } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';
import { occupiedCode } from '../model/occupied-code';
import { hasCode, type ModulePart } from './module-parts';
import { losesResult } from './return-value';
import type { SymbolFilePart } from './symbol-file';
import { type ModuleContext, slotsOf, translateDwarf } from './translate-dwarf';
import type { FunctionSlots } from './variable-locations';
import { inLaneWindow, spaceWindow } from './windows';

interface KnownSlots {
  readonly byFunction: WeakMap<Entry, FunctionSlots | undefined>;
  readonly byPc: Map<bigint, FunctionSlots | undefined>;
}

const knownSlots = new WeakMap<LoadedModule, KnownSlots>();

function contextOf(module: LoadedModule): ModuleContext {
  const { code, bias, spaces } = module;
  return {
    bias,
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

export function withoutUnits({ module, sections, isFirst }: ModulePart): SymbolFilePart {
  const { code, bias, spaces } = module;
  return {
    code,
    bias,
    units: [],
    outermost: new Set(spaces.device.execution ? [] : module.kernels().map(({ value }) => value)),
    has: (section) =>
      section.flags & SHF.execute
        ? (sections?.has(section) ?? true)
        : isFirst && !spaces.privateAddress(section.address + bias),
  };
}

/** A dump's functions in which no lane is will never have a frame. Finding them is worth it for a large module. */
function neverHasFrame({ module, sections, isDeferred }: ModulePart): ModuleContext['neverHasFrame'] {
  if (isDeferred) return () => true;
  const places = sections && module.code.elf.section('.debug_info') && occupiedCode(module.spaces.device);
  return places && ((ranges) => !ranges.some((range) => places.isAnyIn(range, module.bias)));
}

export function translatePart(part: ModulePart): SymbolFilePart {
  const { module, isFirst } = part;
  const context: ModuleContext = {
    ...contextOf(module),
    isCode: (address) => hasCode(part, address),
    neverHasFrame: neverHasFrame(part),
    omitsTypes: !isFirst || module.isAddition,
    omitsVariables: !isFirst,
  };
  return {
    ...withoutUnits(part),
    units: module.code.tolerating([], () => translateDwarf(module.code.units(), context)),
  };
}

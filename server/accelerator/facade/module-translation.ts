// A module's debug information in the client's terms. Nothing is translated until it is asked for.
import { OP } from '../../../debuginfo/dwarf/constants';
import { type Entry, operation } from '../../../debuginfo/dwarf/model';
import { unlessMissing } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';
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
      if (typeof at !== 'object') return at ? [operation(OP.addr, address)] : [];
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

export function translateModule(module: LoadedModule): SymbolFilePart {
  const { code, bias, spaces } = module;
  return {
    code,
    bias,
    units: code.tolerating([], () => translateDwarf(code.units(), contextOf(module))),
    outermost: new Set(spaces.device.execution ? [] : module.kernels().map(({ value }) => value)),
    hasOneAddress: ({ address }) => !spaces.privateAddress(address + bias),
  };
}

// How a module is divided among symbol files. Nearly all code of a real job's dump holds no pc, and that can wait.
import { rangeOf } from '../../../debuginfo/code-object';
import type { Section } from '../../../debuginfo/elf-format';
import type { LoadedModule } from '../model/loaded-module';
import { likelyCode, occupiedCode, type Places } from '../model/occupied-code';

/** Of debug information. A smaller module costs less whole than its index does. */
const LEAST_LINES = 16 << 10;
const LEAST_WEIGHT = 256 << 10;
/** Of .debug_info. A deferred part is translated while the client waits for one answer. */
const MAX_INFO = 2 << 20;

export interface ModulePart {
  readonly module: LoadedModule;
  /** Its code. Absent for all of the module's. */
  readonly sections?: ReadonlySet<Section>;
  /** The first part has the data, the variables and all types. The others have only code, and the types that it uses. */
  readonly isFirst: boolean;
  /** No lane is in it, so its variables need no locations, and its DWARF can wait until a client reads it. */
  readonly isDeferred: boolean;
}

const knownParts = new WeakMap<LoadedModule, readonly ModulePart[]>();

/** Undefined for a module that is not divided. */
function placesOfLanes({ code, spaces: { device } }: LoadedModule): Places | undefined {
  const { elf } = code;
  if (device.execution) return undefined;
  if (elf.section('.debug_info')) return code.weight > LEAST_WEIGHT ? occupiedCode(device) : undefined;
  // Where no variables are, a missed caller only makes the client read another part.
  // The index must say beforehand which unit has which code.
  const lines = elf.section('.debug_line');
  const hasOneTable = (): boolean => elf.pieces(lines)(0, 4).readUInt32LE() + 4 === elf.dataSize(lines);
  return elf.dataSize(lines) >= LEAST_LINES && code.tolerating(false, hasOneTable) ? likelyCode(device) : undefined;
}

function divide(module: LoadedModule): ModulePart[] {
  const { code, bias } = module;
  const places = placesOfLanes(module);
  if (!places) return [{ module, isFirst: true, isDeferred: false }];
  const isOccupied = (section: Section): boolean => places.isAnyIn(rangeOf(section), bias);
  const [occupied, idle] = [
    code.codeSections.filter(isOccupied),
    code.codeSections.filter((each) => !isOccupied(each)),
  ];
  const share = Math.ceil(idle.length / Math.ceil(code.elf.dataSize(code.elf.section('.debug_info')) / MAX_INFO || 1));
  const lists = occupied.length > 0 || idle.length === 0 ? [occupied] : [];
  for (let at = 0; at < idle.length; at += share) lists.push(idle.slice(at, at + share));
  return lists.map((list, i) => ({
    module,
    sections: lists.length > 1 ? new Set(list) : undefined,
    isFirst: i === 0,
    isDeferred: list !== occupied,
  }));
}

export function partsOf(module: LoadedModule): readonly [ModulePart, ...ModulePart[]] {
  if (!knownParts.has(module)) knownParts.set(module, divide(module));
  return knownParts.get(module) as [ModulePart, ...ModulePart[]];
}

/** For an address of the image. */
export function hasCode({ module: { code }, sections }: ModulePart, address: bigint): boolean {
  const section = code.codeSectionAt(address);
  return section !== undefined && (sections?.has(section) ?? true);
}

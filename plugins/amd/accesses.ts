// The hardware names the wave that has faulted or hit a watchpoint. The lane and the address are in its instruction.
import type { LaneId, Wave } from '../api';
import { type Instruction, registersOf } from './instruction';
import type { Waves } from './waves';

export interface Access {
  readonly lane: LaneId;
  readonly address: bigint;
  readonly size: number;
}

export function activeLanes({ id, active }: Wave): LaneId[] {
  const bits = [...active.toString(2)].reverse();
  return bits.flatMap((bit, lane) => (bit === '1' ? [{ wave: id, lane }] : []));
}

export const firstLane = (wave: Wave): LaneId => activeLanes(wave)[0] ?? { wave: wave.id, lane: 0 };

function accessSize(mnemonic: string): number {
  const bits = /_[buif](\d+)$/.exec(mnemonic)?.[1];
  if (bits) return (mnemonic.includes('_pk_') ? 2 : 1) * (Number(bits) / 8);
  if (/byte/.test(mnemonic)) return 1;
  return /short/.test(mnemonic) ? 2 : 4 * Number(/x(\d)$/.exec(mnemonic)?.[1] ?? 1);
}

const MEMORY_INSTRUCTION = /^(flat|global|scratch|t?buffer|s(?:_buffer)?)_(load|store|atomic)_/;

export const accessesMemory = ({ mnemonic }: Instruction): boolean => MEMORY_INSTRUCTION.test(mnemonic);
export const isAtomic = ({ mnemonic }: Instruction): boolean => mnemonic.includes('_atomic_');

/** The operands whose sum is a lane's pointer, and the registers that the instruction has loaded. */
function pointerOf({ mnemonic, operands }: Instruction): { terms: string[]; loaded: string[] } | undefined {
  const [, segment, action] = MEMORY_INSTRUCTION.exec(mnemonic) ?? [];
  if (segment !== 'flat' && segment !== 'global') return undefined;
  const [bases, vectors] = segment === 'global' ? [operands.slice(-1), operands.slice(0, -1)] : [[], operands];
  const hasResult = action === 'load' || vectors.length === 3;
  return { terms: [vectors[Number(hasResult)] ?? '', ...bases], loaded: hasResult ? registersOf(vectors[0]) : [] };
}

/**
 * What an instruction that has run has accessed. Undefined unless it takes a pointer for each lane, and neither it nor
 * the instructions `since` have changed those.
 */
export function accessesOf(
  instruction: Instruction | undefined,
  since: readonly Instruction[],
  wave: Wave,
  waves: Waves,
): Access[] | undefined {
  const pointer = instruction && pointerOf(instruction);
  if (!pointer) return undefined;
  const changed = [...pointer.loaded, ...since.flatMap(({ results }) => results)];
  if (pointer.terms.some((term) => registersOf(term).some((name) => changed.includes(name)))) return undefined;
  return activeLanes(wave).map((lane) => ({
    lane,
    address: BigInt.asUintN(
      64,
      pointer.terms.reduce((sum, term) => sum + waves.operand(lane, term), BigInt(instruction.offset)),
    ),
    size: accessSize(instruction.mnemonic),
  }));
}

/** A load may overwrite the low half of its own pointer. The high half still shows which lanes had a null one. */
export function laneWithNullPointer(load: Instruction, wave: Wave, waves: Waves): LaneId | undefined {
  const { terms: [pointer, base = 'off'] = [], loaded = [] } = pointerOf(load) ?? {};
  const [, high] = registersOf(pointer);
  if (!high || loaded.includes(high) || base !== 'off') return undefined;
  return activeLanes(wave).find((lane) => waves.operand(lane, high) === 0n);
}

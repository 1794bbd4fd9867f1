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

/** Undefined unless the instruction takes a pointer for each lane, and, once it `hasRun`, has left them as they were. */
export function accessesOf(
  instruction: Instruction | undefined,
  hasRun: boolean,
  wave: Wave,
  waves: Waves,
): Access[] | undefined {
  const [, segment, action] = /^(flat|global)_(load|store|atomic)_/.exec(instruction?.mnemonic ?? '') ?? [];
  if (!instruction || !segment) return undefined;
  const { mnemonic, operands, offset } = instruction;
  const [base, vectors] = segment === 'global' ? [operands.at(-1), operands.slice(0, -1)] : [undefined, operands];
  const hasResult = action === 'load' || vectors.length === 3;
  const pointer = vectors[Number(hasResult)];
  const results = hasRun && hasResult ? registersOf(vectors[0]) : [];
  if (registersOf(pointer).some((name) => results.includes(name))) return undefined;
  return activeLanes(wave).map((lane) => ({
    lane,
    address: BigInt.asUintN(64, waves.operand(lane, pointer) + waves.operand(lane, base) + BigInt(offset)),
    size: accessSize(mnemonic),
  }));
}

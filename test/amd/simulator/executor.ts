// Executes one instruction of a wave: those that clang makes of plain C. Any other is illegal.
import { bitsOf, COMPARISONS, operations, TYPES } from './arithmetic';
import type { Decoded } from './decoder';
import { HW, IllegalInstruction, TRAP_STATUS, type Wave } from './wave';

export interface Bus {
  /** Loads `size` bytes, or stores `value`. After a fault the instruction goes on, and a load gives 0. */
  access(wave: Wave, lane: number, space: string, address: bigint, size: number, value?: bigint): bigint;
}

export type Outcome = 'done' | 'waits' | 'ended' | { trapId: number };

const OPERATIONS = { 32: operations((count) => count & 31n), 64: operations((count) => count & 63n) };
const SIZES = { dword: 4, b32: 4, b64: 8, ushort: 2, short: 2, ubyte: 1, byte: 1 };
const { asIntN, asUintN } = BigInt;

function known<T>(value: T | undefined, instruction: Decoded): T {
  if (value === undefined) throw new IllegalInstruction(instruction.mnemonic);
  return value;
}

function barrier(wave: Wave): Outcome {
  wave.barrier ??= 'waiting';
  const { waves } = wave.group;
  if (waves.every((each) => each.barrier === 'waiting')) for (const each of waves) each.barrier = 'released';
  if (wave.barrier === 'waiting') return 'waits';
  wave.barrier = undefined;
  return 'done';
}

/** The pc is already that of the next instruction. Undefined for one that does not affect the flow. */
function control(wave: Wave, instruction: Decoded): Outcome | undefined {
  const { mnemonic, operands } = instruction;
  const [, condition] = /^s_c?branch_?(.*)/.exec(mnemonic) ?? [];
  if (condition !== undefined) {
    const [exec, vcc, { scc }] = [wave.mask('exec'), wave.mask('vcc'), wave];
    const taken = { '': true, scc0: !scc, scc1: scc, execz: !exec, execnz: !!exec, vccz: !vcc, vccnz: !!vcc };
    if (known(taken[condition], instruction)) wave.pc += 4 * Number(asIntN(16, wave.get(operands[0])));
    return 'done';
  }
  if (/^s_(get|set|swap)pc_b64$/.test(mnemonic)) {
    const next = wave.pc;
    if (mnemonic !== 's_getpc_b64') wave.pc = Number(wave.get(operands.at(-1)));
    if (mnemonic !== 's_setpc_b64') wave.set(operands[0], BigInt(next));
    return 'done';
  }
  if (mnemonic === 's_endpgm') return 'ended';
  if (mnemonic === 's_barrier') return barrier(wave);
  if (mnemonic === 's_trap') return { trapId: Number(operands[0]) };
  // Memory answers at once, and a wave's scratch is found by its slot.
  const isIdle =
    /^(s_nop|s_waitcnt|s_inst_prefetch|s_clause|buffer_(\w+_)?inv|buffer_wbl2)/.test(mnemonic) ||
    operands[0].startsWith('hwreg(HW_REG_FLAT_SCR');
  return isIdle ? 'done' : undefined;
}

function transfer(wave: Wave, instruction: Decoded, bus: Bus): boolean {
  const [, unit, action, type, count = 1] =
    /^(s|flat|global|scratch|buffer|ds)_(load|store|read|write)_(\w+?)(?:x(\d+))?$/.exec(instruction.mnemonic) ?? [];
  if (!unit) return false;
  const size = known(SIZES[type], instruction) * Number(count);
  const isLoad = action === 'load' || action === 'read';
  const operands = [...instruction.operands];
  const [data] = operands.splice(isLoad || unit === 'buffer' ? 0 : 1, 1);
  const space = { ds: 'local', scratch: 'private', buffer: 'private', flat: 'generic' }[unit] ?? 'global';
  const results = (unit === 's' ? [0] : wave.activeLanes()).map((lane) => {
    const terms = operands.map((operand) => wave.get(operand, lane));
    // A buffer's scalar offset counts the bytes of all lanes.
    const base = unit === 'buffer' ? terms[0] + terms[2] / BigInt(wave.model.lanes) : terms.reduce((a, b) => a + b);
    const address = asUintN(64, base + BigInt(instruction.offset));
    return [lane, bus.access(wave, lane, space, address, size, isLoad ? undefined : wave.get(data, lane))] as const;
  });
  if (isLoad) for (const [lane, value] of results) wave.set(data, value, lane);
  return true;
}

function scalar(wave: Wave, instruction: Decoded, name: string, type: string): void {
  const [to, ...from] = instruction.operands;
  const read = (operand: string) => known(TYPES[type], instruction)(wave.get(operand));
  const compute = (operation: string, ...values: bigint[]) =>
    known(OPERATIONS[type.slice(1)][operation], instruction)(...values);
  const [a, b] = from.map(read);
  if (name.startsWith('cmp_')) wave.scc = known(COMPARISONS[name.slice(4)], instruction)(read(to), a);
  else if (name === 'cselect') wave.set(to, wave.scc ? a : b);
  else if (name === 'movk') wave.set(to, asIntN(16, a));
  else if (name === 'addk') wave.set(to, read(to) + asIntN(16, a));
  else if (name.endsWith('_saveexec')) {
    const exec = type === 'b32' ? 'exec_lo' : 'exec';
    const before = read(exec);
    wave.set(to, before);
    wave.set(exec, compute(name.split('_')[0], a, before));
    wave.scc = read(exec) !== 0n;
  } else {
    const result = name === 'addc' ? a + b + BigInt(wave.scc) : compute(name, a, b);
    wave.set(to, result);
    if (/^(add|sub)/.test(name)) wave.scc = result !== TYPES[type](result);
    else if (name !== 'mov' && name !== 'mul') wave.scc = TYPES[type](result) !== 0n;
  }
}

function vector(wave: Wave, instruction: Decoded, name: string, type: string): void {
  if (name.startsWith('cmpx_')) {
    return vector(
      wave,
      { ...instruction, operands: ['exec_lo', ...instruction.operands] },
      name.replace('x', ''),
      type,
    );
  }
  const [to, ...from] = instruction.operands;
  if (name === 'readlane') return wave.set(to, wave.get(from[0], Number(wave.get(from[1]))));
  if (name === 'writelane') return wave.set(to, wave.get(from[0]), Number(wave.get(from[1])));
  if (name === 'readfirstlane') return wave.set(to, wave.get(from[0], wave.activeLanes()[0]));
  const hasCarry = /^(addc?_co|mad_u64)/.test(name);
  const maskTo = name.startsWith('cmp_') ? to : hasCarry ? from.shift() : undefined;
  let mask = 0n;
  for (const lane of wave.activeLanes()) {
    const [a, b, c] = from.map((operand) => known(TYPES[type], instruction)(wave.get(operand, lane)));
    const bitOf = (operand?: string) => (operand ? (wave.get(operand) >> BigInt(lane)) & 1n : 0n);
    if (name === 'rcp' && a === 0) wave.hardware[HW.trapStatus] |= TRAP_STATUS.division;
    if (name.startsWith('cmp_')) {
      mask |= BigInt(known(COMPARISONS[name.slice(4)], instruction)(a, b)) << BigInt(lane);
    } else if (hasCarry) {
      const isWide = name === 'mad_u64';
      const sum = isWide ? a * b + asUintN(64, wave.get(from[2], lane)) : a + b + bitOf(from[2]);
      wave.set(to, sum, lane);
      mask |= (sum >> (isWide ? 64n : 32n)) << BigInt(lane);
    } else if (name === 'cndmask') wave.set(to, bitOf(from[2]) ? b : a, lane);
    else if (name.startsWith('cvt_')) wave.set(to, bitsOf(name.slice(4), a), lane);
    else
      wave.set(to, bitsOf(type, known(OPERATIONS[type.slice(1)][name.replace('_nc', '')], instruction)(a, b, c)), lane);
  }
  if (maskTo) wave.set(maskTo, mask);
}

/** A throw, or 'waits', leaves the pc at the instruction. */
export function execute(wave: Wave, instruction: Decoded, bus: Bus): Outcome {
  const { pc } = wave;
  wave.pc += instruction.size;
  try {
    const outcome = control(wave, instruction);
    if (outcome === 'waits') wave.pc = pc;
    if (outcome || transfer(wave, instruction, bus)) return outcome ?? 'done';
    const [, unit, name, type] = known(
      /^([sv])_(\w+)_([biuf](?:32|64))$/.exec(instruction.mnemonic) ?? undefined,
      instruction,
    );
    (unit === 's' ? scalar : vector)(wave, instruction, name, type);
    return 'done';
  } catch (error) {
    wave.pc = pc;
    throw error;
  }
}

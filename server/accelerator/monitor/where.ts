// `monitor where`: every resident lane, grouped by call stack.
import type { Call, Wave } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { hasLane, lanesOf } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { MAX_FRAMES } from '../model/lane';
import { describeRuns, extend, MAX_RANGES_SHOWN, type Run } from './boxes';

const PROGRESS_MS = 1000;
const NO_CALLS: readonly Call[] = [];

interface Group {
  readonly state: string;
  readonly frames: string;
  count: number;
  readonly blocks: Map<string, { readonly wave: Wave; readonly threads: Run[] }>;
}

/** Empty for a lane that the wave's next instruction runs for. */
function stateOf({ active, atBarrier }: Wave, lane: number): string {
  if (atBarrier && hasLane(atBarrier, lane)) return ', waiting at a barrier';
  return hasLane(active, lane) ? '' : ', switched off';
}

/** Blocks that have the same threads in the group share a line. */
function describeCoordinates({ blocks }: Group): string {
  const lines = new Map<string, { readonly wave: Wave; readonly threads: Run[]; readonly indexes: number[] }>();
  for (const { wave, threads } of blocks.values()) {
    const key = `${wave.launch.id} ${threads}`;
    const line = lines.get(key) ?? { wave, threads, indexes: [] };
    line.indexes.push(flatten(wave.blockIndex, wave.launch.grid));
    lines.set(key, line);
  }
  for (const { indexes } of lines.values()) indexes.sort((a, b) => a - b);
  const ordered = [...lines.values()].sort((a, b) => (a.indexes[0] ?? 0) - (b.indexes[0] ?? 0));
  const shown = ordered.slice(0, MAX_RANGES_SHOWN).map(({ wave, threads, indexes }) => {
    const runs: Run[] = [];
    for (const index of indexes) extend(runs, index);
    return `  block ${describeRuns(runs, wave.launch.grid)} thread ${describeRuns(threads, wave.blockSize)}\n`;
  });
  return shown.join('') + (lines.size > shown.length ? `  and ${lines.size - shown.length} more sets of blocks\n` : '');
}

function sameCalls(a: readonly Call[], b: readonly Call[]): boolean {
  return a === b || (a.length === b.length && a.every((call, i) => call.returnAddress === b[i]?.returnAddress));
}

export function describeWhere(model: DeviceModel, print: (text: string) => void): string {
  const { device, modules } = model;
  const groups = new Map<string, Group>();
  const groupsByPcs = new Map<string, Group>();
  const groupFor = (pcs: readonly bigint[], state: string): Group => {
    const key = pcs.join() + state;
    let group = groupsByPcs.get(key);
    if (!group) {
      const sources = pcs.flatMap((pc) => modules.at(pc)?.describe(pc) ?? [{ function: '??', place: undefined }]);
      const frames = sources.map((frame) => `  ${frame.function}${frame.place ? ` ${frame.place}` : ''}\n`).join('');
      group = groups.get(frames + state) ?? { state, frames, count: 0, blocks: new Map() };
      groups.set(frames + state, group);
      groupsByPcs.set(key, group);
    }
    return group;
  };

  // In the order of their threads, which a device need not keep.
  const waves = model.waves().sort((a, b) => a.firstThread - b.firstThread);
  let progressAt = performance.now() + PROGRESS_MS;
  let last: { pc: bigint; calls?: readonly Call[]; group: Group } | undefined;
  for (const [done, wave] of waves.entries()) {
    if (performance.now() > progressAt) {
      print(`Reading call stacks: ${done} of ${waves.length} waves\n`);
      progressAt = performance.now() + PROGRESS_MS;
    }
    const blockKey = `${wave.launch.id} ${wave.blockIndex}`;
    const isUniform = wave.active === wave.live && !wave.atBarrier;
    for (const index of lanesOf(wave.live)) {
      const id = { wave: wave.id, lane: index };
      const state = isUniform ? '' : stateOf(wave, index);
      const pc = isUniform || hasLane(wave.active, index) ? wave.pc : device.lanePc(id);
      // A driver may take several calls for each lane's stack.
      const calls = modules.isInKernel(pc) ? NO_CALLS : device.callStack?.(id);
      if (!calls || !last?.calls || last.pc !== pc || last.group.state !== state || !sameCalls(calls, last.calls)) {
        const pcs = calls
          ? [pc, ...calls.slice(0, MAX_FRAMES - 1).map(({ returnAddress }) => returnAddress - 1n)]
          : (model.lane(id)?.frames() ?? []).map(({ lookupPc }) => lookupPc);
        last = { pc, calls, group: groupFor(pcs, state) };
      }
      const block = last.group.blocks.get(blockKey) ?? { wave, threads: [] };
      if (block.threads.length === 0) last.group.blocks.set(blockKey, block);
      extend(block.threads, wave.firstThread + index);
      last.group.count++;
    }
  }
  const sorted = [...groups.values()].sort((a, b) => b.count - a.count);
  return sorted
    .map(
      (group) =>
        `${group.count} lane${group.count > 1 ? 's' : ''}${group.state}\n${group.frames}${describeCoordinates(group)}`,
    )
    .join('');
}

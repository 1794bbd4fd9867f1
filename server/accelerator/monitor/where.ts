// `monitor where`: every resident lane, grouped by call stack.
import type { Call, Wave } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { hasLane, lanesOf, unflatten } from '../device/coordinates';
import type { DeviceState } from '../device/device-state';
import { MAX_FRAMES } from '../facade/windows';

const MAX_RANGES_SHOWN = 8;
const PROGRESS_MS = 1000;
const NO_CALLS: readonly Call[] = [];

/** Flat indexes, both ends included. */
type Run = [first: number, last: number];

interface Group {
  readonly frames: string;
  count: number;
  readonly blocks: Map<string, { readonly wave: Wave; readonly threads: Run[] }>;
}

function extend(runs: Run[], index: number): void {
  const last = runs.at(-1);
  if (last?.[1] === index - 1) last[1] = index;
  else runs.push([index, index]);
}

function describeRuns(runs: readonly Run[], size: Wave['blockSize']): string {
  const shown = runs
    .slice(0, MAX_RANGES_SHOWN)
    .map(([first, last]) => `(${unflatten(first, size)})${last > first ? `-(${unflatten(last, size)})` : ''}`);
  return shown.join(' ') + (runs.length > shown.length ? ` and ${runs.length - shown.length} more ranges` : '');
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

export function describeWhere(state: DeviceState, print: (text: string) => void): string {
  const { device, modules } = state;
  const groups = new Map<string, Group>();
  const groupsByPcs = new Map<string, Group>();
  const groupFor = (pcs: readonly bigint[]): Group => {
    const key = pcs.join();
    let group = groupsByPcs.get(key);
    if (!group) {
      const sources = pcs.flatMap((pc) => modules.at(pc)?.describe(pc) ?? [{ function: '??', place: undefined }]);
      const frames = sources.map((frame) => `  ${frame.function}${frame.place ? ` ${frame.place}` : ''}\n`).join('');
      group = groups.get(frames) ?? { frames, count: 0, blocks: new Map() };
      groups.set(frames, group);
      groupsByPcs.set(key, group);
    }
    return group;
  };

  // In the order of their threads, which a device need not keep.
  const waves = state.waves().sort((a, b) => a.firstThread - b.firstThread);
  let progressAt = performance.now() + PROGRESS_MS;
  let last: { pc: bigint; calls?: readonly Call[]; group: Group } | undefined;
  for (const [done, wave] of waves.entries()) {
    if (performance.now() > progressAt) {
      print(`Reading call stacks: ${done} of ${waves.length} waves\n`);
      progressAt = performance.now() + PROGRESS_MS;
    }
    const blockKey = `${wave.launch.id} ${wave.blockIndex}`;
    for (const index of lanesOf(wave.live)) {
      const id = { wave: wave.id, lane: index };
      const pc = wave.active === wave.live || hasLane(wave.active, index) ? wave.pc : device.lanePc(id);
      // A driver may take several calls for each lane's stack.
      const calls = modules.isInKernel(pc) ? NO_CALLS : device.callStack?.(id);
      if (!calls || !last?.calls || last.pc !== pc || !sameCalls(calls, last.calls)) {
        const pcs = calls
          ? [pc, ...calls.slice(0, MAX_FRAMES - 1).map(({ returnAddress }) => returnAddress - 1n)]
          : (state.lane(id)?.frames() ?? []).map(({ lookupPc }) => lookupPc);
        last = { pc, calls, group: groupFor(pcs) };
      }
      const block = last.group.blocks.get(blockKey) ?? { wave, threads: [] };
      if (block.threads.length === 0) last.group.blocks.set(blockKey, block);
      extend(block.threads, wave.firstThread + index);
      last.group.count++;
    }
  }
  const sorted = [...groups.values()].sort((a, b) => b.count - a.count);
  return sorted.map((group) => `${group.count} lanes\n${group.frames}${describeCoordinates(group)}`).join('');
}

// `monitor where`: every resident lane, grouped by call stack.
import type { Call, Wave } from '../../../plugins/api';
import { flatten, hasLane, lanesOf, unflatten } from '../device/coordinates';
import type { DeviceState } from '../device/device-state';

const MAX_RANGES_SHOWN = 8;

/** Flat indexes, both ends included. */
type Run = [first: number, last: number];

interface Group {
  readonly frames: string;
  count: number;
  /** In the order of the waves. */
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
  const shown = [...lines.values()].slice(0, MAX_RANGES_SHOWN).map(({ wave, threads, indexes }) => {
    const runs: Run[] = [];
    for (const index of indexes.sort((a, b) => a - b)) extend(runs, index);
    return `  block ${describeRuns(runs, wave.launch.grid)} thread ${describeRuns(threads, wave.blockSize)}\n`;
  });
  return shown.join('') + (lines.size > shown.length ? `  and ${lines.size - shown.length} more sets of blocks\n` : '');
}

export function describeWhere(state: DeviceState): string {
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

  for (const wave of state.waves()) {
    const blockKey = `${wave.launch.id} ${wave.blockIndex}`;
    let last: { pc: bigint; calls?: readonly Call[]; group: Group } | undefined;
    for (const index of lanesOf(wave.live)) {
      const id = { wave: wave.id, lane: index };
      const pc = wave.active === wave.live || hasLane(wave.active, index) ? wave.pc : device.lanePc(id);
      const calls = device.callStack?.(id);
      // Neighbours are mostly in the same place, and a plugin then gives them the very same stack.
      if (!last || !calls || last.pc !== pc || last.calls !== calls) {
        last = {
          pc,
          calls,
          group: groupFor(
            state
              .lane(id)
              ?.frames()
              .map(({ lookupPc }) => lookupPc) ?? [],
          ),
        };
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

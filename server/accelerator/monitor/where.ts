// Every resident lane, grouped by call stack: for `monitor where`, and for the reports of whole jobs.
import type { Call, Wave } from '../../../plugins/api';
import { ranksOf, startingEnvironment } from '../../linux/ranks';
import { counted } from '../../report/members';
import { describeFrame, keyOf, type LaneGroup, type Stack } from '../../report/samples';
import { sectionsText } from '../../report/text';
import { LANE_WORDS } from '../../report/wording';
import { hasLane, lanesOf } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { MAX_FRAMES } from '../model/lane';
import { LaneSet } from '../model/lane-set';

const PROGRESS_MS = 1000;
const NO_CALLS: readonly Call[] = [];

export type Progress = (text: string) => void;

interface Position {
  readonly state: LaneGroup['state'];
  readonly pcs: readonly bigint[];
}

/** For each wave, the position of each of its live lanes. Equal positions are one object. */
export type LanePositions = readonly { readonly wave: Wave; readonly positions: readonly Position[] }[];

interface NamedGroup {
  readonly group: LaneGroup;
  readonly first: LaneSet['first'];
}

function stateOf({ active, atBarrier }: Wave, lane: number): LaneGroup['state'] {
  if (atBarrier && hasLane(atBarrier, lane)) return 'barrier';
  return hasLane(active, lane) ? 'running' : 'off';
}

function sameCalls(a: readonly Call[], b: readonly Call[]): boolean {
  return a === b || (a.length === b.length && a.every((call, i) => call.returnAddress === b[i]?.returnAddress));
}

/** All that needs the device. */
export function collectLanes(model: DeviceModel, print?: Progress): LanePositions {
  const { device, modules } = model;
  const known = new Map<string, Position>();
  // In the device's own order, in which a plugin may fetch many at once.
  const waves = model.waves();
  let progressAt = performance.now() + PROGRESS_MS;
  let last: { pc: bigint; calls?: readonly Call[]; position: Position } | undefined;
  return waves.map((wave, done) => {
    if (performance.now() > progressAt) {
      print?.(`Reading call stacks: ${done} of ${waves.length} waves\n`);
      progressAt = performance.now() + PROGRESS_MS;
    }
    const isUniform = wave.active === wave.live && !wave.atBarrier;
    const positions = lanesOf(wave.live).map((index) => {
      const id = { wave: wave.id, lane: index };
      const state = isUniform ? 'running' : stateOf(wave, index);
      const pc = isUniform || hasLane(wave.active, index) ? wave.pc : device.lanePc(id);
      // A driver may take several calls for each lane's stack.
      const calls = modules.isInKernel(pc) ? NO_CALLS : device.callStack?.(id);
      if (!calls || !last?.calls || last.pc !== pc || last.position.state !== state || !sameCalls(calls, last.calls)) {
        const pcs = calls
          ? [pc, ...calls.slice(0, MAX_FRAMES - 1).map(({ returnAddress }) => returnAddress - 1n)]
          : (model.lane(id)?.frames() ?? []).map(({ lookupPc }) => lookupPc);
        const key = pcs.join() + state;
        last = { pc, calls, position: known.get(key) ?? { state, pcs } };
        known.set(key, last.position);
      }
      return last.position;
    });
    return { wave, positions };
  });
}

function groupLanes({ device, modules }: DeviceModel, waves: LanePositions): NamedGroup[] {
  const groups = new Map<string, Pick<LaneGroup, 'stack' | 'state'> & { readonly lanes: LaneSet }>();
  const sets = new Map<Position, LaneSet>();
  const setFor = (position: Position): LaneSet => {
    const { pcs, state } = position;
    const stack: Stack = pcs.flatMap((pc) => modules.at(pc)?.describe(pc) ?? { function: '??' });
    const group = groups.get(keyOf(stack) + state) ?? { stack, state, lanes: new LaneSet() };
    groups.set(keyOf(stack) + state, group);
    sets.set(position, group.lanes);
    return group.lanes;
  };
  for (const { wave, positions } of waves.toSorted((a, b) => a.wave.firstThread - b.wave.firstThread)) {
    const indexes = lanesOf(wave.live);
    positions.forEach((position, i) => void (sets.get(position) ?? setFor(position)).add(wave, indexes[i] ?? 0));
  }
  const listed = [...groups.values()].sort((a, b) => b.lanes.count - a.lanes.count);
  return listed.map(({ stack, state, lanes }) => ({
    group: { device: device.name, count: lanes.count, stack, state, coordinates: lanes.lines() },
    first: lanes.first,
  }));
}

/** Needs only the modules, so the device may have been let go. */
export function nameLanes(model: DeviceModel, waves: LanePositions): LaneGroup[] {
  return groupLanes(model, waves).map(({ group }) => group);
}

export const laneGroupsWithFirst = (model: DeviceModel): NamedGroup[] => groupLanes(model, collectLanes(model));

/** The largest first. */
function laneGroups(model: DeviceModel, print?: Progress): LaneGroup[] {
  return nameLanes(model, collectLanes(model, print));
}

/** Returns the way to name the launches that wait, which needs only the modules. */
export function describeQueue(model: DeviceModel): () => string[] {
  const resident = new Set(model.waves().map(({ launch }) => launch.id));
  const queued = model.device.launches().filter(({ id, blocksDone }) => !resident.has(id) && !blocksDone);
  return () => {
    const counts = new Map<string, number>();
    for (const { entry, grid, block } of queued) {
      const line = `queued: ${model.modules.functionName(entry)} grid(${grid}) block(${block})`;
      counts.set(line, (counts.get(line) ?? 0) + 1);
    }
    return [...counts].map(([line, count]) => (count > 1 ? `${line}, ${count} times` : line));
  };
}

export function describeWhere(model: DeviceModel, print: Progress): string {
  const lines = laneGroups(model, print).flatMap(({ count, state, stack, coordinates }) => [
    `${counted(count, 'lane')}${state === 'running' ? '' : `, ${LANE_WORDS[state]}`}`,
    ...[...stack.map(describeFrame), ...coordinates].map((line) => `  ${line}`),
  ]);
  return lines.map((line) => `${line}\n`).join('');
}

/** Equal stacks are merged across the processes. */
export function describeWhereAcross(models: ReadonlyMap<number, readonly DeviceModel[]>, print: Progress): string {
  const { ranks } = ranksOf([...models.keys()].map(startingEnvironment));
  const processes = [...models].map(([pid, devices], i) => ({
    pid,
    name: '',
    rank: ranks.includes(undefined) ? undefined : ranks[i],
    role: 'worker' as const,
    threads: [],
    lanes: devices.flatMap((model) => laneGroups(model, print)),
    notes: [],
  }));
  return sectionsText({ host: '', processes });
}

// The scheduler, driven by scripted intents and events.
import fc from 'fast-check';
import { Scheduler } from '../../server/accelerator/control/scheduler';
import { HOLD, RUN } from '../../server/accelerator/control/terms';
import { UserStep } from '../../server/accelerator/control/user-step';
import { LANES, ScriptedDevice } from './scripted-device';

const LENGTH = 10;
const by = fc.integer({ min: 0, max: 3 });
const instruction = fc.oneof(
  { arbitrary: fc.constant({ kind: 'plain' }), weight: 4 },
  fc.constant({ kind: 'barrier' }),
  fc.record({ kind: fc.constant('skip'), mask: fc.nat(15), by }),
  fc.record({ kind: fc.constant('loop'), by }),
);
const scenario = fc.record({
  program: fc.array(instruction, { minLength: LENGTH, maxLength: LENGTH }),
  blocks: fc.array(fc.nat(1), { minLength: 1, maxLength: 4 }),
  /** Each with the lanes that its condition holds for. */
  breakpoints: fc.array(fc.tuple(fc.nat(LENGTH - 1), fc.oneof(fc.constant(15), fc.nat(15))), {
    minLength: 1,
    maxLength: 3,
  }),
  abilities: fc.record({
    runsSubsets: fc.boolean(),
    runsTo: fc.boolean(),
    blocksInSteps: fc.boolean(),
    tellsFlow: fc.boolean(),
  }),
  commands: fc.array(fc.tuple(fc.constantFrom('continue', 'continue', 'next', 'stepi', 'until'), fc.nat(LENGTH - 1)), {
    maxLength: 30,
  }),
  /** How many instructions each run lasts before the device is suspended from outside, and whether a timer does that. */
  hiccups: fc.array(fc.tuple(fc.integer({ min: 1, max: 12 }), fc.boolean()), { minLength: 1, maxLength: 8 }),
});

/** Plays a client that steps past each breakpoint before it does what the user has typed. */
function play({ program, blocks, breakpoints, abilities: wanted, commands, hiccups }) {
  const abilities = { ...wanted, blocksInSteps: wanted.blocksInSteps && !wanted.runsSubsets };
  const conditions = new Map<number, number>(breakpoints);
  const planted = new Set(conditions.keys());
  const device = new ScriptedDevice(program, blocks, planted, abilities);
  const scheduler = new Scheduler({
    abilities: {
      runsSubsets: abilities.runsSubsets,
      runTo: abilities.runsTo ? () => {} : undefined,
      stepRunsBlock: abilities.blocksInSteps ? (wave) => device.wouldWait(wave) : undefined,
    },
    wave: (id) => device.wave(id),
    waves: () => device.waves.flatMap(({ id }) => device.wave(id) ?? []),
    lanePc: ({ wave, lane }) => BigInt(device.waves[wave - 1].pcs[lane]),
    fingerprint: ({ id }) => String(device.waves[id - 1].time),
    returnAddress: () => undefined,
    flowAt: (pc) => (abilities.tellsFlow ? device.flowAt(Number(pc)) : undefined),
    hasBreakpoint: (pc) => planted.has(Number(pc)),
    accepts: ({ lane }, pc, isExempt) => isExempt || ((conditions.get(Number(pc)) ?? 15) & (1 << lane)) !== 0,
    reportsOneLane: () => false,
    isHeld: () => false,
    mayStartWaves: () => true,
  });
  const hits: string[] = [];
  /** The places that waves were stepped from, as `wave time`. */
  const stepped = new Set<string>();
  const steps: { lane; stop; needsOthers: boolean }[] = [];
  const timeOf = (wave: number) => `${wave} ${device.waves[wave - 1].time}`;
  /** The wave that is being stepped, and how often it had waited when that began. */
  let [leader, waitsBefore] = [undefined, 0];
  /** Each stop, with the places of its wave's lanes. */
  const stops: string[] = [];
  let [turn, runsAhead] = [0, 0];

  function resume(intent) {
    scheduler.intend(intent);
    for (let left = 5000; device.waves.some(({ live }) => live) || intent !== RUN; left--) {
      if (left === 0) throw new Error('the scheduler goes round in circles');
      const decision = scheduler.decide('full');
      if (decision.kind === 'wait') throw new Error('the scheduler waits for nothing');
      if (decision.kind === 'again') continue;
      if (decision.kind === 'stop') {
        const { stop } = decision;
        const isUsers = stop.kind === 'hit' && conditions.has(device.waves[stop.lane.wave - 1].pc);
        if (isUsers) hits.push(`${timeOf(stop.lane.wave)} ${stop.lane.lane}`);
        stops.push(`${stop.kind} ${timeOf(stop.lane.wave)} ${stop.lane.lane} ${device.waves[stop.lane.wave - 1].pcs}`);
        scheduler.intend(HOLD);
        return stop;
      }
      const [patience, isOverdue] = hiccups[turn++ % hiccups.length];
      runsAhead += Number(decision.kind === 'run-to' && intent.kind === 'step');
      const events = device.perform(decision, patience);
      for (const event of events) scheduler.note(event);
      if (events.length === 0 && isOverdue) scheduler.note({ kind: 'overdue' });
    }
    return undefined;
  }

  function obey(last, [command, place]) {
    const { lane } = last;
    const wave = device.waves[lane.wave - 1];
    const pc = wave.pcs[lane.lane];
    if (last.kind === 'ended') return resume(RUN);
    if (last.kind !== 'passed' && planted.delete(pc)) {
      const stop = resume({ kind: 'step-over', lane });
      planted.add(pc);
      expect(stop.lane).toEqual(lane);
      if (stop.kind === 'hit' || stop.kind === 'ended' || command === 'stepi') return stop;
    }
    if (command === 'continue') leader = undefined;
    if (command === 'continue') return resume(RUN);
    stepped.add(timeOf(lane.wave));
    if (wave !== leader) [leader, waitsBefore] = [wave, wave.waits - Number(wave.waiting !== 0)];
    const hasGoal = command === 'until' && !planted.has(place);
    if (hasGoal) planted.add(place);
    const range = command === 'next' ? { start: BigInt(pc), end: BigInt(pc + 1 + place) } : undefined;
    const stop = resume(
      hasGoal
        ? { kind: 'run-lane', lane, goals: [BigInt(place)], leavesHits: true }
        : { kind: 'step', lane, range, leavesHits: true },
    );
    if (hasGoal) planted.delete(place);
    steps.push({ lane, stop, needsOthers: wave.waits > waitsBefore || (wave.live && device.wouldWait(lane.wave)) });
    return stop;
  }

  let stop = resume(RUN);
  for (let i = 0; stop; i++) stop = obey(stop, commands[i] ?? ['continue', 0]);
  const due = device.executed.filter(({ pc, lane }) => (conditions.get(pc) ?? 0) & (1 << lane));
  return { hits, steps, stepped, due, stops, runsAhead };
}

test("each active lane's hit is reported once, unless a condition drops it or its wave was stepped", () => {
  let [reported, lapsed] = [0, 0];
  fc.assert(
    fc.property(scenario, (each) => {
      const { hits, due, stepped } = play(each);
      const names = due.map(({ wave, time, lane }) => `${wave} ${time} ${lane}`);
      const missing = names.filter((name) => !hits.includes(name));
      expect(missing.filter((name) => !stepped.has(name.replace(/ \d+$/, '')))).toEqual([]);
      expect(hits.filter((name, i) => !names.includes(name) || hits.indexOf(name) !== i)).toEqual([]);
      reported += hits.length;
      lapsed += missing.length;
    }),
  );
  expect(Math.min(reported, lapsed)).toBeGreaterThan(100);
});

test('every step ends in its lane, unless another lane of its wave, or of one that it needs, has a hit', () => {
  let ended = 0;
  fc.assert(
    fc.property(scenario, (each) => {
      for (const { lane, stop, needsOthers } of play(each).steps) {
        if (stop.kind !== 'hit') expect(stop.lane).toEqual(lane);
        else if (!needsOthers) expect(stop.lane.wave).toBe(lane.wave);
        ended += Number(stop.kind === 'stepped');
      }
    }),
  );
  expect(ended).toBeGreaterThan(100);
});

test('running ahead gives the stops that stepping each instruction gives', () => {
  let runs = 0;
  const property = fc.property(scenario, (each) => {
    // An interruption may let other waves run, and how many depends on the count of commands.
    const playing = (tellsFlow: boolean) =>
      play({ ...each, hiccups: [[99, false]], abilities: { ...each.abilities, tellsFlow } });
    const fast = playing(true);
    expect(fast.stops).toEqual(playing(false).stops);
    runs += fast.runsAhead;
  });
  fc.assert(property, { numRuns: 3 * fc.readConfigureGlobal().numRuns });
  expect(runs).toBeGreaterThan(30);
});

test('a breakpoint does not take the place of a watchpoint that its wave has met', () => {
  const device = new ScriptedDevice([{ kind: 'plain' }], [0], new Set([0]), { runsSubsets: true });
  const scheduler = new Scheduler({
    abilities: {},
    wave: (id) => device.wave(id),
    hasBreakpoint: () => true,
    accepts: () => true,
    reportsOneLane: () => false,
    mayStartWaves: () => true,
  });
  scheduler.note({ kind: 'watch', lane: { wave: 1, lane: 2 }, address: 8n });
  scheduler.note({ kind: 'breakpoint', wave: 1 });
  scheduler.intend(RUN);
  const kinds = Array.from({ length: 2 + LANES }, () => scheduler.decide('full')).map(
    (each) => each.stop?.kind ?? each.kind,
  );
  expect(kinds).toEqual(['watch', ...Array(LANES).fill('hit'), 'resume']);
});

describe('a lane that goes round a loop', () => {
  function loop(rounds: number, stateIn: (round: number) => number) {
    const step = new UserStep({ wave: 1, lane: 0 });
    for (let i = 0; i < 7 * rounds; i++)
      step.moved({ pc: BigInt(i % 7) }, () => `${i % 7} ${stateIn(Math.floor(i / 7))}`);
    return [step.needs, step.letsOthersRun];
  }

  test('needs the other waves if nothing changes', () => expect(loop(20, () => 0)).toEqual(['device', false]));
  test('and no longer once it has left the loop, also for code that it has been in', () => {
    const step = new UserStep({ wave: 1, lane: 0 });
    for (const pc of [9, ...Array(40).fill([1, 2, 3]).flat()]) step.moved({ pc: BigInt(pc) }, () => `${pc}`);
    expect(step.needs).toBe('device');
    step.moved({ pc: 9n }, () => '9');
    expect(step.needs).toBe('wave');
  });
  test('and so it does in a long loop', () => {
    const step = new UserStep({ wave: 1, lane: 0 });
    for (let i = 0; i < 1000; i++) step.moved({ pc: BigInt(i % 200) }, () => String(i % 200));
    expect(step.needs).toBe('device');
  });
  test('is left alone while it counts', () => expect(loop(500, (round) => round)).toEqual(['wave', false]));
  test('and has them run unseen in the end', () => expect(loop(700, (round) => round)).toEqual(['wave', true]));
});

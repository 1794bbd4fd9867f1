// Merges equal stacks across a job. Each finding knows the members that have it, and findings with the same members form
// a section. The smallest section is the suspect.
import type { Job, Member } from './members';
import { keyOf, type LaneGroup, type ProcessSample, type Stack, type ThreadGroup } from './samples';
import { shownStack } from './shown-stack';

/** Ranks that compute are each at another line. Past so many such stacks, only what they have in common is shown. */
const MAX_BUSY_STACKS = 4;

interface Sighting<T> {
  readonly member: Member;
  readonly process: ProcessSample;
  readonly group: T;
}

export interface ThreadFinding {
  readonly kind: 'threads';
  stack: Stack;
  readonly isInRuntime: boolean;
  readonly isMain: boolean;
  /** The threads are somewhere inside the first frame. */
  readonly isShortened?: boolean;
  readonly hasMoved?: boolean;
  readonly sightings: Sighting<ThreadGroup>[];
}

export interface LaneFinding {
  readonly kind: 'lanes';
  readonly stack: Stack;
  readonly sightings: Sighting<LaneGroup>[];
}

interface NoteFinding {
  readonly kind: 'note';
  readonly text: string;
  readonly sightings: Sighting<string>[];
}

export type Finding = ThreadFinding | LaneFinding | NoteFinding;

export interface Section {
  readonly members: readonly Member[];
  readonly findings: Finding[];
}

export interface Findings {
  readonly sections: readonly Section[];
  /** Side threads that sleep in the same way in every member. */
  readonly idle: readonly ThreadFinding[];
}

/** By a stack's key, and then by what else sets findings apart. Joining the two would copy every long key. */
class FindingTable<T extends Finding> {
  private readonly byStack = new Map<string, Map<string, T>>();

  /** Returns the finding that is there already, if one is. */
  find(stack: string, detail: string, fresh: () => T): T {
    const variants = this.byStack.get(stack) ?? new Map<string, T>();
    const finding = variants.get(detail) ?? fresh();
    this.byStack.set(stack, variants.set(detail, finding));
    return finding;
  }

  all(): T[] {
    return [...this.byStack.values()].flatMap((variants) => [...variants.values()]);
  }
}

function collectThreads({ members }: Job, showsAll: boolean): ThreadFinding[] {
  const table = new FindingTable<ThreadFinding>();
  const view = (stack: Stack): ReturnType<typeof shownStack> =>
    showsAll ? { stack, isInRuntime: false, outer: stack } : shownStack(stack);
  for (const member of members) {
    for (const process of member.processes) {
      const isStopped = process.threads.some(({ ids, state }) => ids[0] === process.pid && state === 'stopped');
      for (const each of process.threads) {
        // That the whole process is stopped is said of its main thread.
        const group = isStopped && each.ids[0] !== process.pid ? { ...each, state: 'asleep' as const } : each;
        const shown = view(group.stack);
        const isMain = process === member.processes[0] && group.ids[0] === process.pid;
        const hasMoved = group.earlier && keyOf(view(group.earlier).outer) !== keyOf(shown.outer);
        // A thread that polls is now running and now asleep.
        const state = group.state === 'asleep' ? 'running' : group.state;
        const fresh = (): ThreadFinding => ({ kind: 'threads', ...shown, isMain, hasMoved, sightings: [] });
        const finding = table.find(keyOf(shown.outer), `${state} ${group.channel} ${isMain} ${hasMoved}`, fresh);
        if (finding.stack !== shown.stack && keyOf(finding.stack) !== keyOf(shown.stack)) finding.stack = shown.outer;
        finding.sightings.push({ member, process, group });
      }
    }
  }
  return table.all();
}

export function isAll({ sightings }: ThreadFinding, state: ThreadGroup['state']): boolean {
  return sightings.every(({ group }) => group.state === state);
}

/** Cuts the stacks of running threads down to the outermost frames, as many as leave few enough different ones. */
function shortenBusy(findings: readonly ThreadFinding[]): ThreadFinding[] {
  const isBusy = (finding: ThreadFinding): boolean => !finding.isInRuntime && isAll(finding, 'running');
  const busy = findings.filter(isBusy);
  if (busy.length <= MAX_BUSY_STACKS) return [...findings];
  const mergedAt = (depth: number): ThreadFinding[] => {
    const table = new FindingTable<ThreadFinding>();
    for (const finding of busy) {
      const [inner, ...outer] = finding.stack.slice(-depth);
      const stack = inner ? [{ function: inner.function }, ...outer] : [];
      const fresh = (): ThreadFinding => ({ ...finding, stack, isShortened: true, sightings: [] });
      const { sightings } = table.find(keyOf(stack), `${finding.isMain} ${finding.hasMoved}`, fresh);
      for (const sighting of finding.sightings) sightings.push(sighting);
    }
    return table.all();
  };
  const deepest = busy.reduce((most, { stack }) => Math.max(most, stack.length), 0);
  let best = mergedAt(1);
  for (let depth = 2; depth <= deepest; depth++) {
    const deeper = mergedAt(depth);
    if (deeper.length > Math.max(MAX_BUSY_STACKS, best.length)) break;
    best = deeper;
  }
  return [...findings.filter((finding) => !isBusy(finding)), ...best];
}

function collectOthers({ members }: Job): Finding[] {
  const [lanes, notes] = [new FindingTable<LaneFinding>(), new FindingTable<NoteFinding>()];
  for (const member of members) {
    for (const process of member.processes) {
      for (const group of process.lanes) {
        const fresh = (): LaneFinding => ({ kind: 'lanes', stack: group.stack, sightings: [] });
        lanes
          .find(keyOf(group.stack), `${group.state} ${group.hasMoved}`, fresh)
          .sightings.push({ member, process, group });
      }
      for (const text of process.notes)
        notes
          .find(text, '', () => ({ kind: 'note', text, sightings: [] }))
          .sightings.push({ member, process, group: text });
    }
  }
  return [...lanes.all(), ...notes.all()];
}

export function sizeOf(finding: Finding): number {
  if (finding.kind === 'note') return 0;
  const counts = finding.sightings.map(({ group }) => ('ids' in group ? group.ids.length : group.count));
  return counts.reduce((sum, count) => sum + count, 0);
}

function isIdle(finding: ThreadFinding): boolean {
  return !finding.isMain && !finding.isInRuntime && isAll(finding, 'asleep');
}

/** Lower for what is likelier to be the cause of a hang. */
function suspicion(finding: Finding): number {
  if (finding.kind === 'lanes') return finding.sightings[0]?.group.state === 'running' ? 1 : 2;
  if (finding.kind === 'note') return 5;
  if (isAll(finding, 'stuck') || isAll(finding, 'stopped')) return 0;
  return !finding.isMain ? 6 : finding.isInRuntime || finding.isShortened || finding.hasMoved ? 4 : 3;
}

/** With `showsAll` no stack is cut, and nothing is folded. */
export function findSections(job: Job, showsAll: boolean): Findings {
  const threads = collectThreads(job, showsAll);
  const order = new Map(job.members.map((member, i) => [member, i]));
  const sections = new Map<string, Section>();
  const idle: ThreadFinding[] = [];
  for (const finding of [...(showsAll ? threads : shortenBusy(threads)), ...collectOthers(job)]) {
    const indexes = Int32Array.from(new Set(finding.sightings.map(({ member }) => order.get(member) ?? 0))).sort();
    const isEverywhere = !showsAll && indexes.length === job.members.length;
    if (finding.kind === 'threads' && isEverywhere && isIdle(finding)) {
      idle.push(finding);
      continue;
    }
    const key = indexes.join();
    const section = sections.get(key) ?? {
      members: Array.from(indexes, (i) => job.members[i] as Member),
      findings: [],
    };
    section.findings.push(finding);
    sections.set(key, section);
  }
  const ranked = [...sections.values()].map((section) => {
    section.findings.sort((a, b) => suspicion(a) - suspicion(b) || sizeOf(a) - sizeOf(b));
    return {
      section,
      suspicion: suspicion(section.findings[0] as Finding),
      first: order.get(section.members[0] as Member) ?? 0,
    };
  });
  ranked.sort(
    (a, b) => a.section.members.length - b.section.members.length || a.suspicion - b.suspicion || a.first - b.first,
  );
  // Rank 0 mostly has threads of its own that sleep. They come before only the largest group.
  const sorted = ranked.map(({ section }) => section);
  const isMinor = ({ findings }: Section): boolean => findings.every((each) => each.kind === 'threads' && isIdle(each));
  const major = sorted.filter((section) => !isMinor(section));
  const size = major.at(-1)?.members.length ?? 0;
  const first = major.filter(({ members }) => members.length < size);
  return {
    sections: [...first, ...sorted.filter((section) => !first.includes(section))],
    idle: idle.sort((a, b) => sizeOf(b) - sizeOf(a)),
  };
}

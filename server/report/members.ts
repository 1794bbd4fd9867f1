// The things that a report compares: ranks, or processes where a job has no ranks.
import type { NodeSample, ProcessSample } from './samples';

const MAX_RUNS_SHOWN = 8;

export interface Member {
  readonly host: string;
  /** The rank, or else the pid. */
  readonly number: number;
  readonly isRank: boolean;
  /** The one that does the work comes first. */
  readonly processes: ProcessSample[];
}

export interface Job {
  /** In order. */
  readonly members: readonly Member[];
  readonly launchers: readonly Member[];
  readonly spansNodes: boolean;
}

export function jobOf(nodes: readonly Pick<NodeSample, 'host' | 'processes'>[]): Job {
  const all = nodes.flatMap(({ host, processes }) => processes.map((process) => ({ host, process })));
  const workers = all.filter(({ process }) => process.role === 'worker');
  const ranks = workers.flatMap(({ process }) => process.rank ?? []);
  // Two jobs have been caught if a rank comes twice. Only pids tell their processes apart.
  const usesRanks = ranks.length > 0 && new Set(ranks).size === ranks.length;
  const byRank = new Map<number, Member>();
  const [members, launchers]: [Member[], Member[]] = [[], []];
  for (const { host, process } of [...workers, ...all.filter(({ process }) => process.role !== 'worker')]) {
    const rank = usesRanks ? process.rank : undefined;
    const known = rank === undefined ? undefined : byRank.get(rank);
    const member = known ?? { host, number: rank ?? process.pid, isRank: rank !== undefined, processes: [] };
    member.processes.push(process);
    if (known) continue;
    if (member.isRank) byRank.set(member.number, member);
    (member.isRank || (!usesRanks && process.role === 'worker') ? members : launchers).push(member);
  }
  members.sort((a, b) => (a.isRank || a.host === b.host ? a.number - b.number : a.host < b.host ? -1 : 1));
  const spansNodes = new Set(nodes.map(({ host }) => host)).size > 1;
  const isWorkerless = members.length === 0 && !nodes.some((node) => 'ranks' in node && node.ranks);
  return !isWorkerless ? { members, launchers, spansNodes } : { members: launchers, launchers: [], spansNodes };
}

/** Sorted numbers as `0-4,6-7`. */
export function describeNumbers(numbers: readonly number[], maxRuns: number = MAX_RUNS_SHOWN): string {
  const runs: [number, number][] = [];
  for (const number of numbers) {
    const last = runs.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else runs.push([number, number]);
  }
  const text = runs.slice(0, maxRuns).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return `${text}${runs.length > maxRuns ? `,... (${numbers.length} in all)` : ''}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : noun.endsWith('s') ? 'es' : 's'}`;
}

/** Such as `ranks 0-4,6-7` or `pid 4711`. The members are in the job's order. */
export function describeMembers(members: readonly Member[], { spansNodes }: Job, maxRuns?: number): string {
  const [first] = members;
  const numbers = (some: readonly Member[], noun: string): string =>
    `${noun}${some.length > 1 ? 's' : ''} ${describeNumbers(
      some.map(({ number }) => number),
      maxRuns,
    )}`;
  if (first?.isRank || !spansNodes) return numbers(members, first?.isRank ? 'rank' : 'pid');
  const hosts = [...new Set(members.map(({ host }) => host))];
  const shown = hosts.slice(0, (maxRuns ?? MAX_RUNS_SHOWN) / 2);
  const parts = shown.map(
    (host) =>
      `${numbers(
        members.filter((member) => member.host === host),
        'pid',
      )} on ${host}`,
  );
  return parts.join(', ') + (hosts.length > shown.length ? `, ... (${members.length} in all)` : '');
}

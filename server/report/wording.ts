// The words of a report, for the text and for the page.
import { counted, describeMembers, describeNumbers, type Job, type Member } from './members';
import { describeFrame, type LaneGroup, type NodeSample, type Stack, type StackFrame } from './samples';
import {
  type Finding,
  findSections,
  isAll,
  type LaneFinding,
  type Section,
  sizeOf,
  type ThreadFinding,
} from './sections';

const MAX_VARIANTS = 3;
const MAX_NAMED_THREADS = 2;
const MAX_HOSTS = 1 << 17;
const MAX_NAMED_HOSTS = 8;

export const LANE_WORDS: Readonly<Record<LaneGroup['state'], string>> = {
  running: 'running',
  barrier: 'waiting at a barrier',
  off: 'switched off',
};

/** The innermost frame that is the program's own, as far as can be told. */
export function ownFrame(stack: Stack): StackFrame | undefined {
  const isSystem = ({ object = '' }: StackFrame): boolean =>
    /^(lib(c|pthread|stdc\+\+|gomp)[.-]|ld-linux|\[vdso)/.test(object);
  const own = stack.filter((frame) => !isSystem(frame) && !/^(<.* .*>$|a call into)/.test(frame.function));
  return (
    own.find(({ place }) => place && !place.startsWith('threading.py:')) ??
    own.find((frame) => !frame.function.startsWith('0x')) ??
    own[0] ??
    stack[0]
  );
}

function stateOf(finding: ThreadFinding): string | undefined {
  const channel = finding.sightings[0]?.group.channel;
  if (isAll(finding, 'stuck')) return `stuck in the kernel${channel ? ` (${channel})` : ''}`;
  return (['stopped', 'asleep', 'running'] as const).find((state) => isAll(finding, state));
}

function movementOf(finding: ThreadFinding | LaneFinding): string | undefined {
  const hasMoved = finding.kind === 'lanes' ? finding.sightings[0]?.group.hasMoved : finding.hasMoved;
  if (hasMoved === undefined) return undefined;
  if (hasMoved || finding.kind === 'lanes') return hasMoved ? 'moved' : 'not moved';
  return finding.sightings.some(({ group }) => group.hasRun) ? 'not moved, but using the CPU' : 'not moved';
}

/** The line above a finding's stack. */
export function titleOf(finding: ThreadFinding | LaneFinding): string {
  if (finding.kind === 'lanes') {
    const state = LANE_WORDS[finding.sightings[0]?.group.state ?? 'running'];
    return [counted(sizeOf(finding), 'lane'), state, movementOf(finding)].filter(Boolean).join(', ');
  }
  const size = sizeOf(finding);
  const ids = size <= MAX_NAMED_THREADS && !finding.isMain ? finding.sightings.flatMap(({ group }) => group.ids) : [];
  const helper = finding.sightings.every(({ member, process }) => process !== member.processes[0]);
  const what = `${counted(size, finding.isMain ? 'main thread' : 'thread')}${helper ? ` of ${finding.sightings[0]?.process.name}` : ''}`;
  const where = finding.isShortened && 'at various places inside';
  const names = new Set(finding.sightings.map(({ group }) => group.name));
  const details = [...(names.size === 1 ? names : []), ...ids].filter(Boolean);
  return [details.length > 0 ? `${what} (${details.join(', ')})` : what, stateOf(finding), movementOf(finding), where]
    .filter(Boolean)
    .join(', ');
}

/** Which lanes they are. Members that differ in that are named, the fewest first. */
export function coordinatesOf({ sightings }: LaneFinding, job: Job): string[] {
  const variants = new Map<string, { lines: string[]; members: Member[] }>();
  for (const { member, process, group } of sightings) {
    const hasSeveral = process.lanes.some(({ device }) => device !== group.device);
    const lines = group.coordinates.map((line) => (hasSeveral ? `${line} on ${group.device}` : line));
    const variant = variants.get(`${lines}`) ?? { lines, members: [] };
    variants.set(`${lines}`, variant);
    variant.members.push(member);
  }
  const sorted = [...variants.values()].sort((a, b) => a.members.length - b.members.length);
  const isSameForAll = sorted.every(
    ({ members }) => members.length === new Set(sightings.map(({ member }) => member)).size,
  );
  if (isSameForAll) return sorted.flatMap(({ lines }) => lines);
  const shown = sorted.slice(0, MAX_VARIANTS).map(({ lines: [first, ...more], members }) => {
    return `${first}${more.length > 0 ? ' and more' : ''} in ${describeMembers(members, job)}`;
  });
  return sorted.length > shown.length
    ? [...shown, `and ${counted(sorted.length - shown.length, 'other set')} of lanes`]
    : shown;
}

function gistOf(finding: Finding, job: Job): string {
  if (finding.kind === 'note') return finding.text;
  const frame = finding.kind === 'lanes' ? finding.stack[0] : ownFrame(finding.stack);
  const place = frame ? describeFrame(frame) : 'an unknown place';
  if (finding.kind === 'lanes') {
    const who = sizeOf(finding) === 1 ? coordinatesOf(finding, job)[0] : counted(sizeOf(finding), 'lane');
    return `${who} ${LANE_WORDS[finding.sightings[0]?.group.state ?? 'running']} in ${place}`;
  }
  const [call, ...callers] = finding.stack;
  const caller = finding.isInRuntime ? ownFrame(callers) : undefined;
  const state = caller && !isAll(finding, 'stuck') && !isAll(finding, 'stopped') ? undefined : stateOf(finding);
  const where = caller ? `${call?.function}, from ${describeFrame(caller)}` : place;
  return `${finding.isMain ? '' : `${counted(sizeOf(finding), 'thread')} `}${state ? `${state} ` : ''}in ${where}`;
}

/** Who, where to find a lone rank, and what it does. */
export function headingOf({ members, findings: [first] }: Section, job: Job): string {
  const [member] = members;
  const process = members.length === 1 ? member?.processes[0] : undefined;
  const detail = process?.name && (member?.isRank ? ` (pid ${process.pid} on ${member.host})` : ` (${process.name})`);
  return `${describeMembers(members, job)}${detail || ''}: ${first ? gistOf(first, job) : ''}`;
}

export function summaryOf(nodes: readonly NodeSample[], { members }: Job): string {
  const hosts = new Set(nodes.map(({ host }) => host));
  const interval = nodes.every((node) => node.interval === nodes[0]?.interval) ? nodes[0]?.interval : undefined;
  const where = hosts.size === 1 ? nodes[0]?.host : counted(hosts.size, 'node');
  const sampled = interval === undefined ? '' : `, sampled twice, ${interval} s apart`;
  return `${counted(members.length, members[0]?.isRank ? 'rank' : 'process')} on ${where}${sampled}`;
}

/** Slurm's form, such as `gpu[01-03,07],login`. */
export function expandHosts(list: string): string[] {
  let left = MAX_HOSTS;
  const expand = (name: string): string[] => {
    const [, before, ranges, after = ''] = /^(.*?)\[(.*?)\](.*)$/.exec(name) ?? [];
    if (ranges === undefined) return left-- > 0 ? [name] : [];
    return ranges.split(',').flatMap((range) => {
      const [first = '', last = first] = range.split('-');
      const numbers = Array.from(
        { length: Math.min(Number(last) - Number(first) + 1, left) },
        (_, i) => Number(first) + i,
      );
      return numbers.flatMap((number) =>
        expand(after).map((rest) => `${before}${String(number).padStart(first.length, '0')}${rest}`),
      );
    });
  };
  return (list.match(/(\[.*?\]|[^,])+/g) ?? []).flatMap(expand);
}

function someOf(names: readonly string[]): string {
  const more = names.length - MAX_NAMED_HOSTS;
  return names.slice(0, MAX_NAMED_HOSTS).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** What the report lacks, and why. */
export function gapsOf(nodes: readonly NodeSample[], { members, spansNodes }: Job, isMerged: boolean): string[] {
  const hostsByNote = new Map<string, Set<string>>();
  for (const { host, notes } of nodes)
    for (const note of notes) hostsByNote.set(note, (hostsByNote.get(note) ?? new Set<string>()).add(host));
  const lines = [...hostsByNote].map(([note, hosts]) =>
    spansNodes || isMerged ? `${someOf([...hosts])}: ${note}` : note,
  );
  const shortName = (host: string): string => host.replace(/\..*/, '');
  const seenHosts = new Set(nodes.map(({ host }) => shortName(host)));
  const expected = isMerged ? [...new Set(nodes.map(({ hosts = '' }) => hosts))].flatMap(expandHosts) : [];
  const absent = expected.filter((host) => !seenHosts.has(shortName(host)));
  if (absent.length > 0) lines.push(`No snapshot from ${someOf(absent)}.`);
  if (!members[0]?.isRank && members.some(({ processes }) => processes[0]?.rank !== undefined))
    lines.push('Processes are listed by pid, since a rank comes twice: these are of several jobs or runs.');
  const size = members[0]?.isRank ? nodes.reduce((most, { ranks = 0 }) => Math.max(most, ranks), 0) : 0;
  const seen = new Set(members.map(({ number }) => number));
  const missing = Array.from({ length: size }, (_, rank) => rank).filter((rank) => !seen.has(rank));
  const why = isMerged ? 'ended, or on a node without a whole snapshot' : 'ended, elsewhere, or not asked for';
  if (missing.length > 0)
    lines.push(`Not seen: rank${missing.length > 1 ? 's' : ''} ${describeNumbers(missing)} (${why}).`);
  return lines;
}

export function describeLaunchers({ launchers }: Job): string | undefined {
  const counts = new Map<string, number>();
  for (const { processes } of launchers)
    for (const { name } of processes) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts.size > 0
    ? someOf([...counts].map(([name, count]) => (count > 1 ? `${name} (${count})` : name)))
    : undefined;
}

/** A launcher that does not sleep may be the cause itself. */
export function busyLaunchers(job: Job): string[] {
  const others = { ...job, members: job.launchers };
  const isBusy = (finding: Finding): boolean =>
    finding.kind === 'threads' && finding.isMain && !isAll(finding, 'asleep');
  const sections = findSections(others, true).sections.filter(({ findings }) => findings.some(isBusy));
  return sections
    .slice(0, MAX_VARIANTS)
    .map(({ members, findings }) => headingOf({ members, findings: findings.filter(isBusy) }, others));
}

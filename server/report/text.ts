// A report for a terminal.
import { counted, type Job, jobOf } from './members';
import { describeFrame, type NodeSample, type Stack } from './samples';
import { type Finding, findSections, type Section, sizeOf, type ThreadFinding } from './sections';
import {
  busyLaunchers,
  coordinatesOf,
  describeLaunchers,
  gapsOf,
  headingOf,
  ownFrame,
  summaryOf,
  titleOf,
} from './wording';

const SCREEN_LINES = 50;

interface Limits {
  readonly sections: number;
  readonly findings: number;
  readonly frames: number;
}

const NO_LIMITS: Limits = { sections: Infinity, findings: Infinity, frames: Infinity };
/** The first under which the report fits a screen is taken, or else the last. */
const LIMITS: readonly Limits[] = [
  { sections: 8, findings: 8, frames: 24 },
  { sections: 6, findings: 5, frames: 10 },
  { sections: 4, findings: 4, frames: 6 },
  { sections: 4, findings: 2, frames: 5 },
  { sections: 4, findings: 1, frames: 4 },
];

export interface ReportOptions {
  /** Every frame of every thread, launchers too. */
  readonly full?: boolean;
  /** The nodes are meant to be all of the job's. */
  readonly isMerged?: boolean;
  /** Says where to find what is left out. */
  readonly more?: string;
}

export const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

/** Names come from the job, and must not drive the terminal. */
function printable(line: string): string {
  return line.replace(/\p{Cc}/gu, (code) => `\\x${code.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function stackLines(stack: Stack, limit: number): string[] {
  const runs: { text: string; count: number }[] = [];
  for (const text of stack.map(describeFrame)) {
    const last = runs.at(-1);
    if (last?.text === text) last.count++;
    else runs.push({ text, count: 1 });
  }
  const lines = runs.map(({ text, count }) => (count > 1 ? `${text} (${count} times)` : text));
  if (lines.length <= limit + 1) return lines;
  // The C library's inner frames are the first to go.
  const telling = ownFrame(stack);
  const own = runs.findIndex(({ text }) => text === (telling && describeFrame(telling)));
  const from = Math.max(0, Math.min(own - 1, lines.length - limit));
  const left = lines.length - from - limit;
  return [
    ...(from > 0 ? ['...'] : []),
    ...lines.slice(from, from + limit),
    ...(left > 0 ? [`... and ${counted(left, 'caller')}`] : []),
  ];
}

function findingLines(finding: Finding, job: Job, { frames }: Limits): string[] {
  if (finding.kind === 'note') return [finding.text];
  const coordinates = finding.kind === 'lanes' ? coordinatesOf(finding, job).slice(0, frames) : [];
  return [titleOf(finding), ...indented([...stackLines(finding.stack, frames), ...coordinates])];
}

function sectionLines(section: Section, job: Job, limits: Limits): string[] {
  const [first, ...others] = section.findings;
  // The heading has said it.
  const findings = first?.kind === 'note' ? others : section.findings;
  const shown = findings.slice(0, limits.findings).flatMap((finding) => findingLines(finding, job, limits));
  const more = findings.length - limits.findings;
  return [headingOf(section, job), ...indented(more > 0 ? [...shown, `... and ${more} more`] : shown)];
}

/** The smallest sections, and the largest to compare them with. */
function allSectionLines(sections: readonly Section[], job: Job, limits: Limits): string[] {
  const linesOf = (section: Section): string[] => ['', ...sectionLines(section, job, limits)];
  if (sections.length <= limits.sections) return sections.flatMap(linesOf);
  const hasMain = ({ findings }: Section): boolean => findings.some((each) => each.kind === 'threads' && each.isMain);
  const rest = sections.slice(limits.sections - 1);
  const largest = rest.findLast(hasMain) ?? (rest.at(-1) as Section);
  const leftOut = `... and ${counted(rest.length - 1, 'more group')}`;
  return [...sections.slice(0, limits.sections - 1).flatMap(linesOf), '', leftOut, ...linesOf(largest)];
}

function idleLine(idle: readonly ThreadFinding[], job: Job): string[] {
  if (idle.length === 0) return [];
  const places = new Set(idle.flatMap(({ stack }) => ownFrame(stack) ?? []).map(describeFrame));
  const size = idle.reduce((sum, finding) => sum + sizeOf(finding), 0);
  const each = job.members[0]?.isRank ? 'rank' : 'process';
  const some = [...places].slice(0, 3).join(', ') + (places.size > 3 ? ', ...' : '');
  return [`Idle alike in every ${each}: ${counted(size, 'thread')} (${some})`];
}

function reportLines(
  nodes: readonly NodeSample[],
  { full = false, isMerged = false, more = '--full shows every frame of every thread.' }: ReportOptions,
): string[] {
  const job = jobOf(nodes);
  const head = [summaryOf(nodes, job), ...gapsOf(nodes, job, isMerged)];
  const launchers = describeLaunchers(job);
  // A lone process has nothing to be compared with.
  const showsAll = full || job.members.length === 1;
  const { sections, idle } = findSections(job, showsAll);
  const others = { ...job, members: job.launchers };
  const tail = full
    ? allSectionLines(findSections(others, true).sections, others, NO_LIMITS)
    : [
        ...idleLine(idle, job),
        ...(launchers ? [`Launchers and helpers: ${launchers}`, ...indented(busyLaunchers(job))] : []),
      ];
  const foot = full || tail.length === 0 ? tail : ['', ...tail, more];
  let lines: string[] = [];
  for (const limits of showsAll ? [NO_LIMITS] : LIMITS) {
    lines = [...head, ...allSectionLines(sections, job, limits), ...foot];
    if (lines.length <= SCREEN_LINES) break;
  }
  return lines;
}

export const asText = (lines: readonly string[]): string => lines.map((line) => `${printable(line)}\n`).join('');

export function textReport(nodes: readonly NodeSample[], options: ReportOptions = {}): string {
  return asText(reportLines(nodes, options));
}

/** The sections alone, for `monitor where`. */
export function sectionsText(node: Pick<NodeSample, 'host' | 'processes'>): string {
  const job = jobOf([node]);
  return asText(findSections(job, true).sections.flatMap((section) => sectionLines(section, job, NO_LIMITS)));
}

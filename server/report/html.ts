// A report as one page, with no script and nothing to fetch.
import { describeMembers, type Job, jobOf, type Member } from './members';
import { describeFrame, type NodeSample, type Stack } from './samples';
import { type Finding, findSections, type Section } from './sections';
import { withoutStartUp } from './shown-stack';
import {
  busyLaunchers,
  coordinatesOf,
  describeLaunchers,
  gapsOf,
  headingOf,
  LANE_WORDS,
  summaryOf,
  titleOf,
} from './wording';

/** Okabe and Ito's, which colour-blind readers can tell apart. The suspect gets the first. */
const COLOURS = ['#d55e00', '#e69f00', '#cc79a7', '#f0e442', '#009e73', '#0072b2'];
const MAJORITY_COLOUR = '#a9d3ee';
const MAX_LABELLED_CELLS = 1024;
const MAX_OPEN_SECTIONS = 3;
/** Browsers stop nesting elements at a few hundred. */
const MAX_FORKS = 100;

const STYLE = `
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #1a1a1a; background: #fff }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin-top: 2rem }
pre, .tree { font: 13px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
pre { white-space: pre-wrap; margin: .3rem 0 .6rem 2.4rem }
summary { cursor: pointer }
.gap { color: #9c2b00; margin: .2rem 0 }
.grid { display: flex; flex-wrap: wrap; gap: 2px }
.grid a { min-width: 2.4rem; padding: .35rem .2rem; text-align: center; color: #000; text-decoration: none; font-size: 13px }
.grid.dense { gap: 1px } .grid.dense a { min-width: 0; width: 7px; height: 7px; padding: 0 }
.swatch { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
.who { color: #555; font-family: system-ui, sans-serif; margin-left: .8em }
.tree details > div { margin-left: .35rem; padding-left: .9rem; border-left: 1px solid #ccc }
.tree p { margin: 0 } .tree > p, .tree details > div > p { padding-left: .95em }`;

const escaped = (text: string): string => text.replace(/[&<>"'\p{Cc}\p{Cs}]/gu, (code) => `&#${code.charCodeAt(0)};`);

/** A call, with all that was seen in it. */
interface Branch {
  readonly members: Set<Member>;
  readonly callees: Map<string, Branch>;
  count: number;
}

const newBranch = (): Branch => ({ members: new Set(), callees: new Map(), count: 0 });

function growTrees({ members }: Job): { host: Branch; device: Branch } {
  const trees = { host: newBranch(), device: newBranch() };
  const add = (root: Branch, names: readonly string[], member: Member, count: number): void => {
    let branch = root;
    for (const name of names) {
      const callee = branch.callees.get(name) ?? newBranch();
      branch.callees.set(name, callee);
      callee.members.add(member);
      callee.count += count;
      branch = callee;
    }
  };
  const namesOf = (stack: Stack): string[] => stack.map(describeFrame).reverse();
  const hostNames = new Map<Stack, string[]>();
  for (const member of members) {
    for (const { threads, lanes } of member.processes) {
      for (const { stack, ids } of threads) {
        const names = hostNames.get(stack) ?? namesOf(withoutStartUp(stack));
        hostNames.set(stack, names);
        add(trees.host, names, member, ids.length);
      }
      for (const { stack, state, count } of lanes)
        add(trees.device, [...namesOf(stack), `(${LANE_WORDS[state]})`], member, count);
    }
  }
  return trees;
}

/** Whether the member is in a part of the branch that not all others are in. */
function leadsTo(branch: Branch, suspect: Member, job: Job): boolean {
  if (!branch.members.has(suspect)) return false;
  const isTelling = branch.members.size < Math.max(job.members.length, 2);
  return isTelling || [...branch.callees.values()].some((callee) => leadsTo(callee, suspect, job));
}

/** Calls that all the same threads make stand in one run, and a branch that leads to the suspect is open. */
function treeHtml(root: Branch, job: Job, noun: string, suspect: Member | undefined, forks = 0): string {
  const sorted = [...root.callees].sort(([, a], [, b]) => a.members.size - b.members.size || a.count - b.count);
  const parts = sorted.map(([name, branch]) => {
    const who = `${describeMembers([...branch.members], job)}, ${branch.count} ${noun}${branch.count > 1 ? 's' : ''}`;
    const label = `${escaped(name)}<span class="who">${escaped(who)}</span>`;
    if (branch.callees.size === 0) return `<p>${label}</p>`;
    let [run, last] = ['', branch];
    for (
      let [only] = last.callees;
      only && last.callees.size === 1 && only[1].count === last.count;
      [only] = last.callees
    ) {
      run += `<p>${escaped(only[0])}</p>`;
      last = only[1];
    }
    const rest = forks < MAX_FORKS ? treeHtml(last, job, noun, suspect, forks + 1) : '<p>...</p>';
    const open = suspect && leadsTo(branch, suspect, job) ? ' open' : '';
    return `<details${open}><summary>${label}</summary><div>${run}${rest}</div></details>`;
  });
  return parts.join('\n');
}

function findingText(finding: Finding, job: Job): string {
  if (finding.kind === 'note') return escaped(finding.text);
  const lines = [...finding.stack.map(describeFrame), ...(finding.kind === 'lanes' ? coordinatesOf(finding, job) : [])];
  return [titleOf(finding), ...lines.map((line) => `    ${line}`)].map(escaped).join('\n');
}

function sectionHtml(section: Section, index: number, job: Job): string {
  const heading = `<span class="swatch group${index}"></span>${escaped(headingOf(section, job))}`;
  const body = section.findings.map((finding) => findingText(finding, job)).join('\n');
  return `<details id="group${index}"${index < MAX_OPEN_SECTIONS ? ' open' : ''}><summary>${heading}</summary><pre>${body}</pre></details>`;
}

/** Each member has the colour of the smallest section that it is in. */
function gridHtml(sections: readonly Section[], job: Job): { grid: string; colours: string } {
  const groupOf = new Map<Member, number>();
  const sizes = sections.map(({ members }, index) => {
    const own = members.filter((member) => !groupOf.has(member));
    for (const member of own) groupOf.set(member, index);
    return own.length;
  });
  const majority = sizes.lastIndexOf(sizes.reduce((most, size) => Math.max(most, size), 0));
  const used = sizes.flatMap((size, index) => (size > 0 && index !== majority ? index : []));
  const rules = used.map((index, i) => `.group${index} { background: ${COLOURS[i % COLOURS.length]} }`);
  const isDense = job.members.length > MAX_LABELLED_CELLS;
  const cells = job.members.map((member) => {
    const group = `group${groupOf.get(member)}`;
    const title = escaped(
      `${member.isRank ? `rank ${member.number}, ` : ''}pid ${member.processes[0]?.pid} on ${member.host}`,
    );
    return `<a class="${group}" href="#${group}" title="${title}">${isDense ? '' : member.number}</a>`;
  });
  return {
    grid: `<div class="grid${isDense ? ' dense' : ''}">${cells.join('')}</div>`,
    colours: [...rules, `.group${majority} { background: ${MAJORITY_COLOUR} }`].join('\n'),
  };
}

export function htmlReport(nodes: readonly NodeSample[], isMerged: boolean): string {
  const job = jobOf(nodes);
  const { sections } = findSections(job, job.members.length === 1);
  const { grid, colours } = gridHtml(sections, job);
  const trees = growTrees(job);
  const tree = (title: string, root: Branch, noun: string): string =>
    root.callees.size > 0
      ? `<h2>${title}</h2>\n<div class="tree">${treeHtml(root, job, noun, sections[0]?.members[0])}</div>`
      : '';
  const [summary, launchers] = [escaped(summaryOf(nodes, job)), describeLaunchers(job)];
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Where: ${summary}</title>
<style>${STYLE}\n${colours}</style>
<h1>${summary}</h1>
<p>${escaped(nodes[0]?.time ?? '')}${launchers ? escaped(`. Not shown: ${launchers}`) : ''}</p>
${[...gapsOf(nodes, job, isMerged), ...busyLaunchers(job)]
  .map((line) => `<p class="gap">${escaped(line)}</p>`)
  .join('\n')}
${grid}
<h2>Groups, the smallest first</h2>
${sections.map((section, index) => sectionHtml(section, index, job)).join('\n')}
${tree('Device stacks', trees.device, 'lane')}
${tree('Host stacks', trees.host, 'thread')}
</html>
`;
}

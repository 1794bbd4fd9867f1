// `accel-server where`.
import { renameSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { parseArgs } from 'node:util';
import { encodeOsText } from '../../bytes/os-text';
import { makeDirectories } from '../../bytes/paths';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { loadPlugins } from '../accelerator/plugin-loader';
import { htmlReport } from '../report/html';
import type { NodeSample } from '../report/samples';
import { textReport } from '../report/text';
import { runDeviceWorker } from '../snapshot/device-worker';
import { SnapshotWriter } from '../snapshot/format';
import { readSnapshots } from '../snapshot/merge';
import { findJob } from '../snapshot/process-tree';
import { Progress } from '../snapshot/progress';
import { sampleJob } from '../snapshot/sample-job';
import { say } from '../target/console';
import { UsageError } from './command-line';
import { tuneEngine } from './engine-flags';
import { HELP } from './help';

const DEVICE_SECONDS = 60;
const MAX_SECONDS = 86_400;

const [flag, value] = [{ type: 'boolean' }, { type: 'string' }] as const;
const OPTIONS = {
  name: value,
  again: value,
  json: flag,
  html: flag,
  full: flag,
  out: value,
  merge: flag,
  timeout: value,
  plugin: { ...value, multiple: true },
  'no-plugins': flag,
  'device-worker': value,
  help: { ...flag, short: 'h' },
} as const;

type Given = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'];

function secondsIn(text: string | undefined, option: string): number | undefined {
  if (text === undefined) return undefined;
  if (!(Number(text) > 0 && Number(text) <= MAX_SECONDS))
    throw new UsageError(`--${option} takes a number of seconds, above 0 and up to ${MAX_SECONDS}`);
  return Number(text);
}

function pidOf(text: string): number {
  if (!/^\d+$/.test(text))
    throw new UsageError(`${text} is not a process id; for a program's name, say --name ${text}`);
  return Number(text);
}

/** Standard output, or a file in `--out` that appears only when it is whole. */
function openOutput({ out, json, html }: Given, stem: string): { write(text: string): void; close(): Promise<void> } {
  if (out === undefined) {
    // As for `| head`.
    process.stdout.on('error', () => process.exit(1));
    return {
      write: (text) => void process.stdout.write(encodeOsText(text)),
      close: () => new Promise((resolve) => process.stdout.write('', () => resolve())),
    };
  }
  makeDirectories(out);
  const path = `${out}/${stem}.${json ? 'json' : html ? 'html' : 'txt'}`;
  const parts: string[] = [];
  return {
    write: (text) => void parts.push(text),
    async close() {
      const partial = encodeOsText(`${path}.${process.pid}.partial`);
      writeFileSync(partial, encodeOsText(parts.join('')));
      renameSync(partial, encodeOsText(path));
      say(`Wrote ${path}`);
    },
  };
}

function reportOf(nodes: readonly NodeSample[], { html, full, merge = false }: Given): string {
  return html ? htmlReport(nodes, merge) : textReport(nodes, { full, isMerged: merge });
}

async function merge(given: Given, paths: readonly string[]): Promise<number> {
  const stray = (['name', 'again', 'timeout', 'plugin'] as const).find((option) => given[option] !== undefined);
  if (stray) throw new UsageError(`--${stray} belongs to the command that samples a node, not to --merge`);
  const { nodes, problems } = await readSnapshots(paths.length > 0 ? paths : ['-']);
  for (const problem of problems) say(`accel-server: ${problem}`);
  if (nodes.length === 0) {
    say('accel-server: there is no snapshot to merge');
    return 1;
  }
  const output = openOutput(given, 'merged');
  if (given.json) {
    const writer = new SnapshotWriter(output.write);
    for (const node of nodes) {
      writer.begin(node);
      writer.finish(node);
    }
    writer.close();
  } else output.write(reportOf(nodes, given));
  await output.close();
  return 0;
}

async function sample(given: Given, pids: readonly number[]): Promise<number> {
  const plugins = given['no-plugins'] ? [] : given.plugin;
  const seconds = Math.ceil(secondsIn(given.timeout, 'timeout') ?? DEVICE_SECONDS);
  const interval = secondsIn(given.again, 'again');
  const pluginSet = loadPlugins(plugins, BUILT_IN_PLUGINS, () => {});
  if (given['device-worker']) {
    runDeviceWorker(pidOf(given['device-worker']), pluginSet, seconds);
    return 0;
  }
  const [problem] = pluginSet.problems;
  if (problem) throw new UsageError(`plugin ${problem.join(' ')}`);
  if (pids.length === 0 && !given.name)
    throw new UsageError('where takes process ids, or --name and the name of a program');
  const tasks = findJob(pids, given.name);
  const absent = pids.filter((pid) => !tasks.some(({ id }) => id === pid)).map((pid) => `there is no process ${pid}`);
  if (given.name && tasks.length === 0) absent.push(`no process of yours is named ${given.name}`);
  // A launcher ends the other nodes' tasks when one fails, so a snapshot of nothing is no failure.
  if (tasks.length === 0 && !given.json) {
    for (const line of absent) say(`accel-server: ${line}`);
    return 1;
  }

  tuneEngine('collectLater');
  const header = { host: hostname(), time: new Date().toISOString() };
  const output = openOutput(given, `${header.host}-${tasks[0]?.id ?? 0}`);
  const writer = given.json ? new SnapshotWriter(output.write) : undefined;
  writer?.begin(header);
  const progress = new Progress(header.host, tasks.length);
  const job = await sampleJob(tasks, { plugins, loaded: pluginSet.loaded, seconds, interval, progress });
  const node = { ...header, ...job, notes: [...absent, ...job.notes] };
  writer?.finish(node);
  writer?.close();
  if (!writer) output.write(reportOf([node], given));
  await output.close();
  return given.json || node.processes.some(({ threads }) => threads.length > 0) ? 0 : 1;
}

/** Returns the exit status. */
export async function where(args: string[]): Promise<number> {
  const { values: given, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  if (given.json && given.html) throw new UsageError('give --json or --html, not both');
  if (!given.help) return given.merge ? merge(given, positionals) : sample(given, positionals.map(pidOf));
  say(HELP.trimEnd(), 1);
  return 0;
}

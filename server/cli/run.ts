// `accel-server run`. The process that the user has started waits in native/launcher.cc until it is traced, and then
// becomes the program. So its pid, streams, terminal, signals and exit status are the job's own. Mostly native/sentry/
// has been its tracer, and has started us for a reason.
import { accessSync, closeSync, constants, writeSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath, makeDirectories } from '../../bytes/paths';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { loadPlugins } from '../accelerator/plugin-loader';
import { JobWatcher } from '../snapshot/run/job-watcher';
import { readSentryRecord } from '../snapshot/run/sentry';
import { say } from '../target/console';
import { causeOf } from '../target/errors';
import { PLUGIN_OPTIONS, Refusal, UsageError } from './command-line';
import { tuneEngine } from './engine-flags';
import { HELP } from './help';

/** The launcher awaits a number there: how many of its last arguments are the program's, 0 to exit with success, or -1 with failure. */
const LAUNCHER = 3;
/** A batch system sends these to every process of a job, to warn it. */
const JOBS_OWN_SIGNALS = ['SIGUSR2', 'SIGALRM', 'SIGXCPU'] as const;

const value = { type: 'string' } as const;
const OPTIONS = {
  out: value,
  timeout: value,
  dump: { ...value, default: 'small' },
  ...PLUGIN_OPTIONS,
  help: { type: 'boolean', short: 'h' },
  // From the launcher, from the sentry, and from a watcher that hands a stopped process over.
  job: value,
  sentry: value,
  adopt: value,
} as const;

const refuse = (): void => answerLauncher(-1);

function answerLauncher(count: number): void {
  process.off('exit', refuse);
  writeSync(LAUNCHER, Int32Array.of(count));
  closeSync(LAUNCHER);
}

/** Now, and not when the job fails. */
function prepareDirectory(given: string | undefined, warn: (message: string) => void): string {
  const directory = absolutePath(given ?? '.');
  try {
    makeDirectories(directory);
    accessSync(encodeOsText(`${directory}/`), constants.W_OK | constants.X_OK);
  } catch (error) {
    const problem = `cannot write to ${directory}: ${causeOf(error)}`;
    if (given !== undefined) throw new Refusal(problem);
    warn(`${problem}. Without --out DIR, a fault leaves no core`);
  }
  return directory;
}

export function run(args: string[]): void {
  if (args[0]?.startsWith('--job=')) process.on('exit', refuse);
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const end = tokens.find(({ kind }) => kind !== 'option');
  const { values } = parseArgs({ args: args.slice(0, end?.index), options: OPTIONS });
  const program = end ? args.slice(end.index + Number(end.kind === 'option-terminator')) : [];
  if (values.help) {
    say(HELP.trimEnd());
    return answerLauncher(0);
  }
  const { dump, adopt, sentry } = values;
  const isRunning = Boolean(adopt ?? sentry);
  const seconds = values.timeout === undefined ? undefined : Number(values.timeout);
  if (program.length === 0 && !isRunning) throw new UsageError('run takes a program');
  if (dump !== 'none' && dump !== 'small' && dump !== 'full') throw new UsageError('--dump takes none, small or full');
  if (seconds !== undefined && !(seconds > 0 && Number.isFinite(seconds)))
    throw new UsageError('--timeout takes a number of seconds, above 0');

  // Or V8 would tidy its heap after some idle seconds, on a core that the job needs.
  tuneEngine('collectLater');
  for (const signal of JOBS_OWN_SIGNALS) process.on(signal, () => {});
  const warn = (message: string): void => say(`accel-server: ${message}`);
  const directory = isRunning ? absolutePath(values.out ?? '.') : prepareDirectory(values.out, warn);
  const wanted = values['no-plugins'] ? [] : values.plugin;
  const plugins = loadPlugins(wanted, BUILT_IN_PLUGINS, warn);
  const workerOptions = [`--out=${directory}`, `--dump=${dump}`, ...(wanted ?? []).map((name) => `--plugin=${name}`)];
  const pid = Number(adopt ?? values.job);
  const record = sentry ? readSentryRecord(Number(sentry)) : undefined;
  const watcher = new JobWatcher({ pid, isAdopted: !!adopt, directory, dump, seconds, plugins, workerOptions, warn });
  watcher.start(record);
  if (adopt) process.kill(pid, 'SIGCONT');
  if (!isRunning) answerLauncher(program.length);
}

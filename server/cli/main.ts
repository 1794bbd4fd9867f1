import { constants } from 'node:os';
import { native } from '../../native/host-addon';
import { version } from '../../package.json';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import { parseCommandLine, UsageError } from './command-line';
import { HELP } from './help';
import { say } from './messages';
import { Server } from './server';

const STDOUT = 1;
const TUNE_AFTER_MS = 20;

/** Each way out goes through the 'exit' event, where programs are killed or cleaned. */
function handleSignals(): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  }
  // Without a handler of ours, Node would open its inspector: a second debug port, on a process with ptrace rights.
  process.on('SIGUSR1', () => {});
}

/** Most sessions are over before optimizing has paid for itself. These flags are those of Node 20's V8 alone. */
async function tuneCompiler(): Promise<void> {
  if (!process.versions.node.startsWith('20.')) return;
  const { setFlagsFromString } = await import('node:v8');
  setFlagsFromString(
    '--interrupt-budget=2000000 --interrupt-budget-for-feedback-allocation=100 --no-baseline-batch-compilation',
  );
}

async function main(): Promise<void> {
  handleSignals();
  const [command, ...rest] = process.argv.slice(2);
  // Imported only here, so that a server's start does not pay for them.
  if (command === 'doctor') return say((await import('./doctor')).doctor(rest), STDOUT);
  if (command === 'debug') process.exit(await (await import('./debug')).debug(rest));
  const config = parseCommandLine(process.argv.slice(2));
  if (config === 'help') return say(HELP.trimEnd(), STDOUT);
  if (config === 'version') return say(`accel-server ${version}`, STDOUT);
  if (config.newSession) native.newSession();
  await new Server(config).start();
  // Not sooner: other flags would void the code caches that start-up relies on.
  setTimeout(tuneCompiler, TUNE_AFTER_MS).unref();
}

function explain(error: unknown): string {
  const isUsage = error instanceof UsageError || errnoOf(error)?.startsWith('ERR_PARSE_ARGS');
  if (isUsage) return `accel-server: ${messageOf(error)}\nTry "accel-server --help".`;
  // Scripts that look for a free port wait for these words.
  if (errnoOf(error) === 'EADDRINUSE') return "Can't bind address: Address already in use.";
  if (error instanceof Error && 'hostname' in error) return `${error.hostname}: cannot resolve name: ${errnoOf(error)}`;
  if (error instanceof TargetError) return `${error.message}\nExiting`;
  const isExpected = errnoOf(error) !== undefined;
  return `accel-server: ${isExpected || !(error instanceof Error) ? messageOf(error) : error.stack}`;
}

main().catch((error: unknown) => {
  say(explain(error));
  process.exit(1);
});

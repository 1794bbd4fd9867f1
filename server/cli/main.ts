import { constants } from 'node:os';
import { Writable } from 'node:stream';
import { version } from '../../package.json';
import { inheritedArguments, inheritedState } from '../host/inherited-state';
import { startNewSession } from '../host/launcher-process';
import { say } from '../target/console';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import { parseCommandLine, Refusal, UsageError } from './command-line';
import { dap } from './dap';
import { debug } from './debug';
import { doctor } from './doctor';
import { dump } from './dump';
import { tuneEngine } from './engine-flags';
import { HELP } from './help';
import { platform, platformRun } from './platform';
import { run } from './run';
import { Server } from './server';
import { sourceTrace } from './stack-trace';
import { where } from './where';

const STDOUT = 1;

/** Each way out goes through the 'exit' event, where programs are killed or cleaned. */
function handleSignals(): void {
  const isUnderNohup = ((inheritedState().ignoredSignals >> BigInt(constants.signals.SIGHUP - 1)) & 1n) === 1n;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const) {
    process.on(signal, () => {
      if (signal !== 'SIGHUP' || !isUnderNohup) process.exit(128 + constants.signals[signal]);
    });
  }
  // Without a handler of ours, Node would open its inspector: a second debug port, on a process with ptrace rights.
  process.on('SIGUSR1', () => {});
}

/** Closing any socket makes Node create its own `process.stderr`, which leaves the program's non-blocking. */
function replaceStderr(): void {
  let stream: Writable | undefined;
  const write = (chunk: Buffer, _: string, done: () => void): void => {
    say(String(chunk).replace(/\n$/, ''));
    done();
  };
  Object.defineProperty(process, 'stderr', { get: () => (stream ??= new Writable({ write })) });
}

async function main(): Promise<void> {
  handleSignals();
  replaceStderr();
  const commandLine = inheritedArguments();
  const [command, ...rest] = commandLine;
  if (command === 'doctor') return say(doctor(rest), STDOUT);
  if (command === 'where') process.exit(await where(rest));
  if (command === 'dap') return dap(rest).then(() => process.exit(0));
  if (command === 'debug') process.exit(await debug(rest));
  if (command === 'dump') return dump(rest).then(() => process.exit(0));
  if (command === 'run') return run(rest);
  if (command === 'platform-run') return platformRun(rest);
  const config = command === 'platform' || command === 'p' ? await platform(rest) : parseCommandLine(commandLine);
  if (!config) return;
  if (config === 'help') return say(HELP.trimEnd(), STDOUT);
  if (config === 'version') return say(`accel-server ${version}`, STDOUT);
  if (config.newSession) startNewSession();
  await new Server(config).start();
  // Not sooner: other flags void the code caches of the modules that Node loads by itself.
  tuneEngine('optimizeLater');
}

function explain(error: unknown): string {
  const isUsage = error instanceof UsageError || errnoOf(error)?.startsWith('ERR_PARSE_ARGS');
  if (isUsage) return `accel-server: ${messageOf(error)}\nTry "accel-server --help".`;
  // Scripts that look for a free port wait for these words.
  if (errnoOf(error) === 'EADDRINUSE') return "Can't bind address: Address already in use.";
  if (error instanceof Error && 'hostname' in error) return `${error.hostname}: cannot resolve name: ${errnoOf(error)}`;
  if (error instanceof TargetError) return `${error.message}\nExiting`;
  const isExpected = error instanceof Refusal || errnoOf(error) !== undefined;
  return `accel-server: ${isExpected ? messageOf(error) : sourceTrace(error)}`;
}

process.on('uncaughtException', (error) => {
  say(`accel-server: ${sourceTrace(error)}`);
  process.exit(1);
});

main().catch((error: unknown) => {
  say(explain(error));
  process.exit(1);
});

// Starts a device worker for a process, and makes a note of whatever becomes of it.
import { basename } from 'node:path';
import type { Readable } from 'node:stream';
import { builtFile } from '../../native/load-addon';
import type { Plugin } from '../../plugins/api';
import { hasOwnRoot } from '../host/files';
import { inheritedEnvironment } from '../host/inherited-state';
import { spawnWithBytes } from '../host/spawn-bytes';
import type { Mapping } from '../linux/mappings';
import type { Environment } from '../linux/ranks';
import { say } from '../target/console';
import { CANNOT_READ, type DeviceSample, GRACE_SECONDS, RESULT_DESCRIPTOR } from './device-worker';
import { isOurs } from './process-tree';

/** They would change how the worker itself runs. */
const WORKERS_OWN = /^(PATH$|LD_|NODE_|OPENSSL_|UV_|ACCEL_SERVER_|CUDA_INJECTION|HSA_TOOLS)/;
const MAX_ERROR_TEXT = 1000;
const DRAIN_MS = 2000;

export interface DeviceOptions {
  /** As `--plugin` names them. Without it, the built-in ones. */
  readonly plugins?: readonly string[];
  readonly seconds: number;
}

export function hasRuntime(mappings: readonly Mapping[], plugins: readonly Plugin[]): boolean {
  return mappings.some(({ name = '' }) =>
    plugins.some(({ runtimeLibrary }) => basename(name).startsWith(runtimeLibrary)),
  );
}

/** For a process of ours that works with the devices of another, whose `environment` that is. */
export function workerEnvironment(pid: number, environment: Environment): Map<string, string | undefined> {
  // Variables can make a driver load code, so those of another user or of a container are left to the plugins, which take what is safe.
  const variables = isOurs(pid) && !hasOwnRoot(pid) ? [...environment].filter(([name]) => !WORKERS_OWN.test(name)) : [];
  return new Map([...inheritedEnvironment(), ...variables]);
}

export async function sampleDevices(
  pid: number,
  environment: Environment,
  { plugins = [], seconds }: DeviceOptions,
): Promise<DeviceSample> {
  const options = [`--device-worker=${pid}`, `--timeout=${seconds}`, ...plugins.map((name) => `--plugin=${name}`)];
  // In a session of its own it finishes its detach after a Ctrl-C.
  const worker = spawnWithBytes([builtFile('accel-server'), 'where', ...options], workerEnvironment(pid, environment), {
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    detached: true,
  });
  let [result, errors] = ['', ''];
  worker.stderr?.on('data', (bytes) => {
    errors = `${errors}${bytes}`.slice(-MAX_ERROR_TEXT);
  });
  const warnOfHold = (): void =>
    say(
      `accel-server: process ${pid} may stay stopped for up to ${seconds + GRACE_SECONDS} s, until its driver answers`,
    );
  process.on('exit', warnOfHold);
  const unanswered = `the driver has not answered in ${seconds} s`;
  // Not by the end of the pipes, which a driver's own children may hold.
  const failure = await new Promise<string | undefined>((resolve) => {
    (worker.stdio[RESULT_DESCRIPTOR] as Readable).setEncoding('utf8').on('data', (text: string) => {
      result += text;
      if (text.endsWith('\n')) resolve(undefined);
    });
    worker.on('error', (error) => resolve(error.message));
    worker.on('exit', (code, signal) => {
      const lastWords = (): string => (errors.trim() ? ` (${errors.trim().split('\n').at(-1)})` : '');
      const cause = (): string =>
        signal === 'SIGALRM' ? unanswered : `the reader ended with ${signal ?? `status ${code}`}${lastWords()}`;
      worker.on('close', () => resolve(cause()));
      setTimeout(() => resolve(cause()), DRAIN_MS).unref();
    });
    // No signal ends a reader that sleeps in the kernel. The rest of the time is for naming frames.
    setTimeout(() => resolve(unanswered), 2000 * (seconds + GRACE_SECONDS)).unref();
  });
  process.off('exit', warnOfHold);
  return failure ? { lanes: [], notes: [`${CANNOT_READ}: ${failure}`] } : JSON.parse(result);
}

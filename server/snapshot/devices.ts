// Starts a device worker for a process, and makes a note of whatever becomes of it.
import { once } from 'node:events';
import { basename } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { builtFile } from '../../native/load-addon';
import type { Plugin } from '../../plugins/api';
import { inheritedEnvironment } from '../host/inherited-state';
import { spawnWithBytes } from '../host/spawn-bytes';
import type { Mapping } from '../linux/mappings';
import type { Environment } from '../linux/ranks';
import { type DeviceSample, RESULT_DESCRIPTOR } from './device-worker';
import { isOurs } from './process-tree';

/** They would change how the worker itself runs. */
const WORKERS_OWN = /^(PATH$|LD_|NODE_|OPENSSL_|UV_|ACCEL_SERVER_)/;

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
  // Variables can make a driver load code, so another user's are left to the plugins, which take what is safe.
  const variables = isOurs(pid) ? [...environment].filter(([name]) => !WORKERS_OWN.test(name)) : [];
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
  const [errors, result] = [2, RESULT_DESCRIPTOR].map((fd) => text(worker.stdio[fd] as Readable));
  const [code, signal] = await once(worker, 'exit');
  if (code === 0) return JSON.parse((await result) ?? '');
  const lastWords = signal === 'SIGALRM' ? undefined : (await errors)?.trim().split('\n').at(-1);
  const cause =
    signal === 'SIGALRM'
      ? `the driver has not answered in ${seconds} s`
      : `the reader ended with ${signal ?? `status ${code}`}`;
  return { lanes: [], notes: [`its devices cannot be read: ${cause}${lastWords ? ` (${lastWords})` : ''}`] };
}

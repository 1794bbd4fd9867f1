// Builds programs for the simulated GPU, and starts servers that find it.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { connectGdb, connectLldb } from '../support/command-client';
import { CACHE, ROOT } from '../support/paths';
import { compile, stem } from '../support/programs';
import { startServer } from '../support/server';
import { SimulatedDriver } from './simulator/driver';
import { MODELS } from './simulator/models';

export const SIMULATOR = join(ROOT, 'test/amd/simulator');
const HOST_FLAGS = ['-g', '-D_GNU_SOURCE', '-Wall', '-Werror', `-I${join(ROOT, 'mock-accelerator/include')}`];

/** What a process needs in order to load the library that fetch.sh has unpacked. */
export const LIBRARY_ENVIRONMENT = { LD_LIBRARY_PATH: join(CACHE, 'amd-dbgapi/env/lib'), ROCM_PATH: CACHE };
export const GPUS = Object.keys(MODELS);

/** `describe`, unless fetch.sh could not get the library; the run then ends with a warning that names the tests. */
export function withDbgapi(name: string, body: () => void): void {
  if (existsSync(join(CACHE, 'amd-dbgapi/complete'))) describe(name, body);
  else describe.skip(`${name} (NOT RUN: amd-dbgapi could not be fetched)`, body);
}

export function onEachGpu(body: (gpu: string) => void): void {
  for (const gpu of GPUS) withDbgapi(gpu, () => body(gpu));
}

export const library = (file: string, name: string, ...flags: string[]) =>
  compile('gcc', join(SIMULATOR, file), [...HOST_FLAGS, '-shared', '-fPIC', `-Wl,-soname,${name}`, ...flags], name);
export const linkedTo = (path: string) => [path, `-Wl,-rpath,${dirname(path)}`];
export const hsaRuntime = () => library('runtime.c', 'libhsa-runtime64.so.1');

export const amdHost = (file: string) => compile('gcc', file, [...HOST_FLAGS, ...linkedTo(hsaRuntime())], stem(file));

/** Version 4 of the code object is the newest that the system's lld links. */
export function amdKernel(gpu: string, file: string, ...flags: string[]): string {
  const target = ['--target=amdgcn-amd-amdhsa', `-mcpu=${gpu}`, '-mcode-object-version=4', '-nogpulib'];
  const extension = flags.includes('-c') ? 'o' : flags.includes('-S') ? 's' : 'elf';
  const all = [
    ...target,
    '-g',
    '-O0',
    ...(file.endsWith('.cl') ? ['-cl-std=CL2.0'] : []),
    `-I${join(SIMULATOR, 'include')}`,
    ...flags,
  ];
  return compile('clang-22', file, all, `${stem(file)}.${extension}`);
}

export const amdTour = (gpu: string, level = '-O0') => [
  amdHost('tour/host.c'),
  amdKernel(gpu, 'tour/kernel.c', level, amdKernel(gpu, 'tour/helper.c', '-O2', '-c')),
];

/** The command that runs one kernel of kernels.c. */
export const amdLaunch = (gpu: string, name: string, blocks: number, threads: number) => [
  amdHost('launch.c'),
  amdKernel(gpu, 'kernels.c'),
  name,
  String(blocks),
  String(threads),
];

export async function simulate(gpu: string, variables = {}) {
  const driver = await new SimulatedDriver(MODELS[gpu]).start();
  const env = { SIMULATED_KFD: driver.path, ...variables };
  const serverEnv = { ...LIBRARY_ENVIRONMENT, ...env, LD_PRELOAD: library('shim.c', 'shim.so') };
  return { driver, env, serverEnv, serve: (...args: string[]) => startServer(args, { env: serverEnv }) };
}

export async function gdbOnAmd(gpu: string, command: string[], ...options: string[]) {
  const { driver, serve } = await simulate(gpu);
  const server = await serve(...options, ':0', ...command);
  return { driver, server, gdb: await connectGdb(server.port, command[0]) };
}

export async function lldbOnAmd(gpu: string, command: string[], version = 22, ...options: string[]) {
  const { driver, serve } = await simulate(gpu);
  const server = await serve(...options, ':0', ...command);
  return { driver, server, lldb: await connectLldb(server.port, command[0], version) };
}

// HIP programs, compiled from one file by a real clang with HIP's own headers.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { CACHE } from '../support/paths';
import { compile, source, stem } from '../support/programs';
import { amdKernel, GPUS, hsaRuntime, library, linkedTo, SIMULATOR, simulate, withDbgapi } from './support';

/** Where fetch-hip.sh unpacks them. */
const HIP = join(CACHE, 'hip/usr');
const LIBRARIES = join(HIP, 'lib/x86_64-linux-gnu');
const TOOLS = join(HIP, 'lib/llvm-24/bin');
export const CLANGS = { 22: 'clang-22', 24: join(TOOLS, 'clang') };
const FLAGS = [
  ...GPUS.map((gpu) => `--offload-arch=${gpu}`),
  `--rocm-path=${HIP}`,
  `--rocm-device-lib-path=${HIP}/lib/llvm-22/lib/clang/22/amdgcn/bitcode`,
  // So that clang starts its tools through their launchers.
  '-no-canonical-prefixes',
  `-B${TOOLS}`,
  '-g',
  '-O0',
  '-fPIC',
];

export const hipSource = (name: string) => source(`../amd/programs/${name}.hip`);

export function withHip(name: string, body: () => void): void {
  if (existsSync(join(CACHE, 'hip/complete'))) withDbgapi(name, body);
  else describe.skip(`${name} (NOT RUN: HIP could not be unpacked)`, body);
}

export const hipObject = (name: string, clang: number, ...flags: string[]) =>
  compile(CLANGS[clang], hipSource(name), [...FLAGS, '-c', ...flags], `${name}.o`);

/** Linked to the stand-in for HIP's runtime. */
export function linkHip(object: string, ...flags: string[]): string {
  const runtime = library('hip.c', 'libamdhip64.so.7', ...linkedTo(hsaRuntime()));
  return compile('g++', object, [...linkedTo(runtime), ...flags], stem(object));
}

export const hipProgram = (name: string, clang: number, ...flags: string[]) =>
  linkHip(hipObject(name, clang, ...flags));

/** Linked to HIP's real runtime, and to the newer C library that it needs. */
export function onRealRuntime(name: string, clang: number): string {
  const loader = [`-Wl,--dynamic-linker=${LIBRARIES}/ld-linux-x86-64.so.2`, '-Wl,--disable-new-dtags'];
  const flags = [...linkedTo(join(LIBRARIES, 'libamdhip64.so.7')), ...loader, '-Wl,--allow-shlib-undefined'];
  return compile('g++', hipObject(name, clang), flags, name);
}

export const simulateHip = (gpu: string) =>
  simulate(gpu, { SIMULATED_GPU: gpu, SIMULATED_BLIT_KERNELS: amdKernel(gpu, join(SIMULATOR, 'blit.c'), '-g0') });

/** A server that has launched the command on a simulated GPU. */
export async function serveHip(gpu: string, command: string[], ...options: string[]) {
  const { driver, serve } = await simulateHip(gpu);
  return { driver, server: await serve(...options, ':0', ...command) };
}

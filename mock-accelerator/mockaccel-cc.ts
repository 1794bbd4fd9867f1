#!/usr/bin/env node
// The compiler driver: clang and lld for the device, the system compiler for the host.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const USAGE = `Usage: mockaccel-cc [--device] COMPILER-ARGUMENT...
With --device, compiles kernels for the mock accelerator, with $MOCKACCEL_CLANG or clang.
Without, compiles a host program with $CC or cc, and links the runtime.`;

const SOURCES = join(__dirname, '..', 'mock-accelerator');
const DEVICE_FLAGS = [
  ...['--target=riscv64-unknown-linux', '-march=rv64imaf', '-mabi=lp64f', '-mno-relax', '-mcmodel=medany'],
  ...['-fpie', '-fvisibility=hidden', '-ffreestanding', '-nostdlibinc', '-fno-exceptions', '-fno-math-errno'],
  // The backtrace of a kernel without -g needs these, and a jump table would need label differences that lld 14 lacks.
  ...['-fasynchronous-unwind-tables', '-fno-jump-tables', '-Wno-duplicate-decl-specifier'],
];
const DEVICE_LINK_FLAGS = [
  ...['-fuse-ld=lld', '-nostdlib', '-static-pie', `-T${join(SOURCES, 'device', 'kernel.ld')}`],
  ...['-Wl,--gc-sections', '-Wl,--entry=0', '-Wl,-z,norelro'],
];

function run(compiler: string, args: readonly string[]): number {
  const { status, error } = spawnSync(compiler, [`-I${join(SOURCES, 'include')}`, ...args], { stdio: 'inherit' });
  if (error) console.error(`mockaccel-cc: cannot run ${compiler} (${error.message}); is it installed?`);
  return status ?? 1;
}

function compileForDevice(args: readonly string[], links: boolean): number {
  const clang = process.env.MOCKACCEL_CLANG ?? 'clang';
  if (!links) return run(clang, [...DEVICE_FLAGS, ...args]);
  const scratch = mkdtempSync(join(tmpdir(), 'mockaccel-'));
  try {
    // Apart from the user's options, so that debuggers never step into them.
    const builtins = join(scratch, 'builtins.o');
    const source = join(SOURCES, 'device', 'builtins.c');
    return (
      run(clang, [...DEVICE_FLAGS, '-O2', '-ffunction-sections', '-c', source, '-o', builtins]) ||
      run(clang, [...DEVICE_FLAGS, ...DEVICE_LINK_FLAGS, builtins, ...args])
    );
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function main(args: readonly string[]): number {
  if (args.length === 0 || args[0] === '--help') {
    console.log(USAGE);
    return args.length === 0 ? 2 : 0;
  }
  const links = !args.some((arg) => ['-c', '-S', '-E'].includes(arg));
  const rest = args.filter((arg) => arg !== '--device');
  if (rest.length < args.length) return compileForDevice(rest, links);
  const runtime = [`-L${__dirname}`, '-lmockaccel', '-Xlinker', `-rpath=${__dirname}`];
  return run(process.env.CC ?? 'cc', [...args, ...(links ? runtime : [])]);
}

process.exitCode = main(process.argv.slice(2));

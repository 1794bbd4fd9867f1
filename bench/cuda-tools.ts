// What the rows beside cuda-gdb share: large cubins from nvcc, and a run of either debugger.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CUDA_TOOLS } from '../test/cuda/cubin';
import { CACHE } from '../test/support/paths';
import { compile } from '../test/support/programs';

export const CUDA_GDB: string = join(CUDA_TOOLS, 'cuda-gdb');
/** Without it there is neither a stand-in nor nvcc. */
export const hasCudaTools: boolean = existsSync(CUDA_GDB);
export const TIMES = { wall: '', cpu: ', CPU time of client and server' } as const;
const TIMEOUT_MS = 600_000;

const TOOLKIT = join(CACHE, 'cuda/nvcc');

function toolkit(): string {
  if (!existsSync(join(TOOLKIT, 'complete'))) execFileSync('plugins/cuda/fetch-nvcc.sh', { stdio: 'inherit' });
  return join(TOOLKIT, 'bin');
}

const TYPES = ['float', 'int', 'double', 'int8_t', 'uint8_t', 'int16_t', 'uint16_t', 'uint32_t', 'int64_t', 'uint64_t'];

/** Returns the name that `Cubin` takes. With -G it has some 13 MB for each type. */
export function libraryCubin(option: '-G' | '-lineinfo', typeCount = 1): string {
  const flags = ['-cubin', '-arch=sm_90', option, `-DTYPES=${TYPES.slice(0, typeCount).join('\\,')}`];
  const path = compile(join(toolkit(), 'nvcc'), '../../bench/programs/library.cu', flags, 'library.cubin');
  return path.replace(/\.cubin$/, '');
}

export type Link = 'a pipe' | 'TCP';

/** gdb's commands that start a server and connect to it. `start` is its command line, and `directory` gets its `pid`. */
export function connecting(link: Link, directory: string, start: (address: string) => string): string[] {
  const noted = (address: string): string => `echo $$ >${directory}/pid; exec ${start(address)}`;
  if (link === 'a pipe') return [`target remote | ${noted('-')}`];
  execFileSync('mkfifo', [`${directory}/port`]);
  return [
    `shell sh -c '${noted('--once --pipe 3 127.0.0.1:0')} 3>&1 >&2' >${directory}/port &`,
    `python gdb.execute('target remote 127.0.0.1:' + open('${directory}/port', 'rb', 0).read(16).decode().split('\\0')[0])`,
  ];
}

/** A command of gdb's that prints the state of gdb and of the server that `connecting` has started in `directory`. */
export const usageCommand = (directory: string): string =>
  `shell p=$(cat ${directory}/pid 2>/dev/null); for each in $PPID $p $(cat /proc/$p/task/$p/children 2>/dev/null); do echo @usage $(cut -d')' -f2 /proc/$each/stat); done`;

/** The CPU time of those processes together, in ms. */
export function cpuTimeIn(output: string): number {
  const ticks = Array.from(
    output.matchAll(/@usage (?:\S+ ){11}(\d+) (\d+)/gm),
    ([, user, system]) => Number(user) + Number(system),
  );
  return 10 * ticks.reduce((sum, each) => sum + each);
}

/** cuda-gdb if that is `server`, and otherwise gdb. Returns all that it has printed. */
export async function runGdb(
  server: string,
  commands: readonly string[],
  args: readonly string[] = [],
  env = {},
): Promise<string> {
  const settings = ['debug-file-directory', 'sysroot /', 'breakpoint pending on'].flatMap((each) => [
    '-iex',
    `set ${each}`,
  ]);
  const { stdout, stderr } = await promisify(execFile)(
    server === CUDA_GDB ? CUDA_GDB : 'gdb',
    ['-nx', '-batch', ...settings, ...commands.flatMap((command) => ['-ex', command]), ...args],
    { env: { ...process.env, ...env, PATH: `${process.env.PATH}:${CUDA_TOOLS}:${toolkit()}` }, timeout: TIMEOUT_MS },
  );
  return stdout + stderr;
}

// The server's half of the driver must be the job's own build, and must count the GPUs as the job does. The job may
// have got its libcuda from a container or a compatibility package, and may have set its variables as it ran.
import {
  type BigIntStats,
  closeSync,
  constants,
  existsSync,
  fstatSync,
  openSync,
  readFileSync,
  statSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { encodeOsText } from '../../../bytes/os-text';
import { contains } from '../../../debuginfo/dwarf/model';
import type { HostProgram } from '../../api';
import { readEnvironment } from '../../common/environment';
import { BACK_END, type DriverFiles } from './debug-api';
import { mappingsOf } from './host-mappings';

const GPU_VARIABLES = ['CUDA_VISIBLE_DEVICES', 'CUDA_DEVICE_ORDER'];
const LIBRARY_DIRECTORIES = ['/usr/lib/x86_64-linux-gnu', '/usr/lib64', '/usr/lib'];

const seenFrom = (pid: number, path: string): Buffer => encodeOsText(`/proc/${pid}/root${path}`);

/** NVIDIA's container toolkit mounts the machine's own driver, which may be under another directory there. */
function isInOurRoot({ dev, ino }: BigIntStats, path: string): boolean {
  return [path, ...LIBRARY_DIRECTORIES.map((directory) => join(directory, basename(path)))].some((candidate) => {
    const ours = statSync(encodeOsText(candidate), { bigint: true, throwIfNoEntry: false });
    return ours?.dev === dev && ours.ino === ino;
  });
}

function objectionTo(fd: number, pid: number, path: string): string | undefined {
  const own = process.geteuid?.();
  // A container's root has our uid, but not our rights.
  if (own === 0 && !isInOurRoot(fstatSync(fd, { bigint: true }), path))
    return "belongs to the job's container, so root does not load it; start the server in the container";
  const { uid, gid, mode } = fstatSync(fd);
  const isShared = (mode & constants.S_IWOTH) !== 0 || ((mode & constants.S_IWGRP) !== 0 && gid !== 0);
  const isOwnJob = Number(/^Uid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1]) === own;
  if (isOwnJob || ((uid === 0 || uid === own) && !isShared)) return undefined;
  return "can be changed by another user, so it is not loaded; start the server as the job's user";
}

/** Loading a library runs its code, with the server's rights. Returns a path that cannot be swapped any more. */
function openTrusted(pid: number, path: string): string {
  const fd = openSync(seenFrom(pid, path), constants.O_RDONLY | constants.O_NONBLOCK);
  const objection = objectionTo(fd, pid, path);
  if (!objection) return `/proc/self/fd/${fd}`;
  closeSync(fd);
  throw new Error(`${path} ${objection}`);
}

export function driverFilesOf({ pid }: HostProgram, addressInLibcuda: bigint): DriverFiles {
  const files = mappingsOf(pid).filter(({ path }) => path.startsWith('/'));
  const libcuda = files.find((file) => contains(file, addressInLibcuda));
  if (!libcuda) throw new Error("the program's libcuda is no file");
  return {
    identity: libcuda.identity,
    open() {
      // libcuda asks for its back end by name, and gets one that is loaded already.
      const backEnd =
        files.find(({ path }) => path.includes('/libcudadebugger.so'))?.path ?? join(dirname(libcuda.path), BACK_END);
      const paths = existsSync(seenFrom(pid, backEnd)) ? [backEnd, libcuda.path] : [libcuda.path];
      return paths.map((path) => openTrusted(pid, path));
    },
  };
}

function environmentOf(host: HostProgram): string[] {
  const symbol = host.findSymbol('__environ');
  if (symbol === undefined) throw new Error("the program's environment cannot be found");
  return readEnvironment(symbol, host.readMemory.bind(host));
}

function setVariable(name: string, value: string | undefined): void {
  if (value === undefined) delete process.env[name];
  else process.env[name] = value;
}

/** The server's own values come back afterwards, since the programs that it launches inherit them. */
export function withJobsGpus(host: HostProgram, handshake: () => void): void {
  const entries = environmentOf(host);
  const before = GPU_VARIABLES.map((name) => [name, process.env[name]] as const);
  for (const name of GPU_VARIABLES)
    setVariable(name, entries.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1));
  try {
    handshake();
  } finally {
    for (const [name, value] of before) setVariable(name, value);
  }
}

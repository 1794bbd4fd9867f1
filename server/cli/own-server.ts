// A server that `debug` or `dap` starts for its client, and the commands by which lldb reaches one.
import type { ChildProcess, StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { decodeOsText } from '../../bytes/os-text';
import { builtFile } from '../../native/load-addon';
import { hasOwnRoot } from '../host/files';
import { inheritedEnvironment } from '../host/inherited-state';
import { isProgramElsewhere } from '../host/mapped-files';
import { spawnWithBytes } from '../host/spawn-bytes';

const PORT_PIPE = 3;

export const clientEnvironment = (): Map<string, string | undefined> =>
  inheritedEnvironment().set('LLDB_DEBUGSERVER_PATH', builtFile('accel-server'));

/** `core` has the files and options of `accel-server core`. */
export type Service = { readonly core: readonly string[] } | { readonly pid: number } | 'any program';

export interface OwnServer {
  readonly server: ChildProcess;
  /** Absent if it has failed, and said why. */
  readonly port?: string;
  /** Of a dump. lldb 24 does not take a position-independent one from the server. */
  readonly executable?: string;
}

/** In a session of its own, so that the terminal and its Ctrl-C stay the client's. It ends when this process does. */
export async function startOwnServer(
  service: Service,
  streams: readonly ('inherit' | 'ignore' | 'pipe')[],
): Promise<OwnServer> {
  const options = ['--once', '--setsid', '--pipe', String(PORT_PIPE), ':0'];
  const args =
    service === 'any program'
      ? ['--multi', ...options]
      : 'pid' in service
        ? ['--attach', ...options, String(service.pid)]
        : ['core', ...options, ...service.core];
  const stdio: StdioOptions = [...streams, 'pipe'];
  const server = spawnWithBytes([builtFile('accel-server'), ...args], clientEnvironment(), { stdio });
  const end = (): void => void server.kill();
  process.on('exit', end);
  server.on('exit', () => process.off('exit', end));
  const pipe = server.stdio[PORT_PIPE] as Readable;
  const [written] = await Promise.race([once(pipe, 'data'), once(pipe, 'end')]);
  const [port, executable] = written ? decodeOsText(written).split('\0') : [];
  return { server, port, executable: executable || undefined };
}

/** Left to itself, lldb would open the job's files by their paths here. */
export const hasFilesElsewhere = (pid: number): boolean => hasOwnRoot(pid) || isProgramElsewhere(pid);

export function lldbTargetCommands(pid: number): string[] {
  const root = hasOwnRoot(pid) ? ` --sysroot /proc/${pid}/root` : '';
  return [`platform select remote-linux${root}`, `target create /proc/${pid}/exe`];
}

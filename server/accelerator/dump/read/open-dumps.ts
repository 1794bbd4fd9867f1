// Finds out what each file of `accel-server core` is, and opens it.
import { FormatError } from '../../../../debuginfo/errors';
import type { Dump, Plugin } from '../../../../plugins/api';
import { signalName } from '../../../linux/describe-fault';
import { causeOf, messageOf, TargetError } from '../../../target/errors';
import type { PluginSet } from '../../plugin-loader';
import { type DumpedProcess, openProcess, programAddress } from './dumped-process';
import { MappedFiles } from './mapped-files';
import { restoreDevice } from './saved-device';
import { openUnpacked } from './unpack';
import { WatchedFile } from './watched-file';

export interface DumpFiles {
  /** One of ours, a host's, a vendor's, or a vendor's and a host's. */
  readonly paths: readonly string[];
  /** The host program, for its symbols. */
  readonly program?: string;
  /** Where the files of the machine that wrote it are. */
  readonly sysroot?: string;
}

export interface OpenOptions extends DumpFiles {
  readonly plugins: PluginSet;
  say(line: string): void;
  warn(message: string): void;
}

export interface OpenDumps {
  readonly files: readonly WatchedFile[];
  readonly process?: DumpedProcess;
  readonly mapped?: MappedFiles;
  readonly dumps: readonly { readonly plugin: Plugin; readonly dump: Dump }[];
}

function opening<T>(path: string, open: () => T): T {
  try {
    return open();
  } catch (error) {
    const cause = error instanceof FormatError ? error.message : causeOf(error);
    throw cause ? new TargetError('refused', `Cannot open ${path}: ${cause}`) : error;
  }
}

function savedDevices({ file, manifest, memory }: DumpedProcess, plugins: PluginSet): OpenDumps['dumps'] {
  for (const warning of manifest?.warnings ?? []) file.warnings.add(warning);
  return (manifest?.devices ?? []).flatMap((saved) => {
    try {
      const plugin = plugins.loaded.find(({ name }) => name === saved.plugin);
      if (!plugin) throw new Error(`it needs plugin ${saved.plugin}; name that with --plugin`);
      return { plugin, dump: restoreDevice(file, saved, plugin, (...range) => memory.readAvailable(...range)) };
    } catch (error) {
      file.warnings.add(`${saved.name} is not shown: ${messageOf(error)}`);
      return [];
    }
  });
}

export function describeProcess({ pid, command, name, manifest, threads }: DumpedProcess): string {
  const origin = manifest ? `, a ${manifest.kind} one written on ${manifest.host} at ${manifest.time}` : '';
  const signal = threads[0]?.signal && signalName(threads[0].signal);
  return `Core of process ${pid} (${command || name})${origin}${signal ? `. Thread ${threads[0]?.tid} got ${signal}` : ''}`;
}

export function openDumps({ paths, program, sysroot, plugins, say, warn }: OpenOptions): OpenDumps {
  const files = paths.map((path) => opening(path, () => new WatchedFile(path, openUnpacked(path, say, warn), say)));
  const [process, second] = files.flatMap((file) => opening(file.path, () => openProcess(file)) ?? []);
  if (process && second)
    throw new TargetError(
      'refused',
      `${process.file.path} and ${second.file.path} are both cores of a process; give one`,
    );
  const mapped = process && new MappedFiles(process, sysroot);
  if (process && program) mapped?.assign(programAddress(process), program);
  const readers = plugins.loaded.filter((plugin) => plugin.openDump);
  const dumps = files.flatMap((file) =>
    opening(file.path, () => {
      if (process?.file === file && process.manifest) return savedDevices(process, plugins);
      const memory = process?.file === file ? undefined : process?.memory;
      const host = mapped && { memory, findFile: (path: string) => mapped.findFile(path) };
      for (const plugin of readers) {
        const dump = plugin.openDump?.(file, program, host);
        if (dump) return { plugin, dump };
      }
      if (process?.file === file) return [];
      const names = readers.map(({ name }) => name).join(', ') || 'none is loaded';
      throw new FormatError(
        `it is a core file of ELF machine ${file.machine}, with no x86-64 thread and no GPU state for a plugin (${names})`,
      );
    }),
  );
  for (const { path, warnings } of files) for (const warning of warnings) warn(`${path}: ${warning}`);
  return { files, process, mapped, dumps };
}

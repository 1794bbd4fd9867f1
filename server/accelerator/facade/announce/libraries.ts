// Symbol files as shared libraries of the program. gdb disables a breakpoint whose JIT object has gone, but keeps one
// whose library has.
import { closeSync, constants, fstatSync, ftruncateSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { AT, auxvEntry } from '../../../../debuginfo/auxv';
import { ByteReader } from '../../../../debuginfo/byte-reader';
import { withCompressedDebugInfo } from '../../../../debuginfo/compress-sections';
import { ElfFile, fileSource } from '../../../../debuginfo/elf-file';
import { FormatError } from '../../../../debuginfo/errors';
import { native } from '../../../../native/host-addon';
import { errnoOf } from '../../../target/errors';
import type { Files, Library, Target } from '../../../target/target';
import { DeferredFile } from '../deferred-file';
import { WINDOW, windowAddress } from '../windows';
import type { Announcer } from './announcer';
import type { ModuleGroup } from './module-group';

/** Nothing real is there. */
const DIRECTORY = '/proc/device-modules/';
const MAX_NAME = 100;
/** At these gdb reads the whole list again. */
const PROBES = /^(rtld_)?(unmap|init)_complete$/;

/** gdb reads a file whose name starts with `target:` from the server, whatever its sysroot. */
export function asLibrary({ serial, handle, name }: ModuleGroup, namespace: bigint): Library {
  const path = `target:${DIRECTORY}${serial}/${basename(name).slice(-MAX_NAME)}`;
  return { path, namespace, bias: 0n, dynamic: 0n, linkMap: windowAddress(WINDOW.hooks, handle, 0) };
}

export function withSymbolFiles(files: Files, announcers: () => readonly Announcer[]): Files {
  /** A descriptor's number is used again, and so its file is checked. */
  const deferred = new Map<number, { readonly inode: number; readonly file: DeferredFile }>();
  return {
    ...files,
    readMadeUp(fd, offset, length) {
      const { inode, file } = deferred.get(fd) ?? {};
      if (!file || fstatSync(fd).ino !== inode) return files.readMadeUp?.(fd, offset, length);
      return file.read(offset, Math.max(0, Math.min(length, file.length - offset)));
    },
    open(pid, path, flags, mode) {
      const serial = path.startsWith(DIRECTORY) ? /^(\d+)\/[^/]*$/.exec(path.slice(DIRECTORY.length))?.[1] : undefined;
      const file =
        serial &&
        announcers()
          .map((announcer) => announcer.fileNumbered(Number(serial)))
          .find(Boolean);
      if (!file) return files.open(pid, path, flags, mode);
      const fd = native.openMemoryFile();
      if (file instanceof DeferredFile) {
        ftruncateSync(fd, file.length);
        deferred.set(fd, { inode: fstatSync(fd).ino, file });
      } else {
        // Over a pipe gdb makes a system call for each byte.
        writeFileSync(fd, withCompressedDebugInfo(file.read(0, file.length)));
      }
      return fd;
    },
  };
}

function probeAddresses(notes: Buffer): bigint[] {
  const addresses: bigint[] = [];
  const padded = (size: number): number => Math.ceil(size / 4) * 4;
  for (const reader = new ByteReader(notes); !reader.atEnd; ) {
    const [nameSize, size] = [reader.number(4), reader.number(4)];
    reader.skip(4 + padded(nameSize));
    // Its address, two more words, its provider and its name.
    const probe = reader.take(padded(size));
    const address = BigInt(probe.number(8));
    probe.skip(16);
    if (probe.string() === 'rtld' && PROBES.test(probe.string())) addresses.push(address);
  }
  return addresses;
}

/** Where gdb may be listening for libraries: at the dynamic loader's probes if it has any, and else at its hook. */
export function loaderBreakpoints({ loader, memory, files }: Target, pid: number): bigint[] {
  const base = auxvEntry(loader.auxv(pid), AT.interpreterBase);
  const path = base && memory.region(pid, base).name;
  if (!base || !path) return [];
  let fd: number | undefined;
  try {
    fd = files.open(pid, path, constants.O_RDONLY, 0);
    const elf = new ElfFile(fileSource(fd));
    const hook = elf.findSymbol('_dl_debug_state');
    return [...probeAddresses(elf.data(elf.section('.note.stapsdt'))), ...(hook ? [hook.value] : [])].map(
      (at) => base + at,
    );
  } catch (error) {
    if (error instanceof FormatError || errnoOf(error)) return [];
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

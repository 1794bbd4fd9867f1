// The process that a dump's devices are shown in. It has what a client needs in order to find their modules: an
// executable, and a vDSO for the symbols of the JIT interface.
import { closeSync, constants, fstatSync, openSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { encodeOsText } from '../../../bytes/os-text';
import { absolutePath } from '../../../bytes/paths';
import { AT } from '../../../debuginfo/auxv';
import { ByteWriter } from '../../../debuginfo/byte-writer';
import { ElfFile, fileSource } from '../../../debuginfo/elf-file';
import { HEADER_SIZE, PROGRAM_HEADER_SIZE, SHF } from '../../../debuginfo/elf-format';
import { writeElf } from '../../../debuginfo/elf-writer';
import { FormatError } from '../../../debuginfo/errors';
import { builtFile } from '../../../native/load-addon';
import type { Dump } from '../../../plugins/api';
import { READ_ONLY } from '../../../plugins/common/dumped-memory';
import { badAddress, TargetError } from '../../target/errors';
import type { Files, Memory, Target } from '../../target/target';
import { x86Layout } from '../../target/x86-64-layout';

/** Above any pid that Linux gives out, since lldb takes the executable from a local process with the same one. */
export const DUMP_PID = 4_999_999;
const PAGE = 4096;
/** In the kernel's half of the address space, where no dump has memory. */
const VDSO = { start: 0xffffffff_ff000000n, end: 0xffffffff_ff002000n };
/** Without one, gdb takes the pc for the dynamic linker's entry, and lays the linker's symbols over the kernel's. */
const INTERPRETER_BASE = 0xffffffff_fe000000n;
const O_TMPFILE = 0x410000;

function emptyVdso(): Buffer {
  const code = { address: BigInt(HEADER_SIZE + PROGRAM_HEADER_SIZE), content: Buffer.alloc(8) };
  const image = writeElf([{ name: '.text', flags: SHF.alloc | SHF.execute, ...code }], []);
  // An object that is read from memory needs a segment that starts with its header.
  const segment = new ByteWriter();
  const end = code.address + BigInt(code.content.length);
  for (const word of [0, 0, 0, end, end, PAGE]) segment.integer(word, 8);
  segment.finish().copy(image, HEADER_SIZE + 8);
  return Buffer.concat([image], Number(VDSO.end - VDSO.start));
}

function entryOf(program: string): bigint {
  const fd = openSync(encodeOsText(program), constants.O_NONBLOCK | constants.O_NOCTTY);
  try {
    if (!fstatSync(fd).isFile()) throw new FormatError('it is not a regular file');
    return new ElfFile(fileSource(fd)).entry;
  } catch (error) {
    throw error instanceof FormatError
      ? new TargetError('refused', `${program} is no program: ${error.message}`)
      : error;
  } finally {
    closeSync(fd);
  }
}

/** gdb takes the size of the vDSO from the process's list of mappings. */
function withMappings(files: Files): Files {
  return {
    ...files,
    open(_, path, flags, mode) {
      if (!path.startsWith(`/proc/${DUMP_PID}/`) || !path.endsWith('/maps')) return files.open(0, path, flags, mode);
      const fd = openSync(tmpdir(), O_TMPFILE | constants.O_RDWR, 0o600);
      writeSync(fd, `${VDSO.start.toString(16)}-${VDSO.end.toString(16)} r-xp 00000000 00:00 0 [vdso]\n`);
      return fd;
    },
    withEntry: (_, path, use) => files.withEntry(0, path, use),
  };
}

export function refuseChange(): never {
  throw new TargetError('refused', READ_ONLY);
}

function hostMemory(dump: Dump): Memory {
  const vdso = emptyVdso();
  const isInVdso = (address: bigint): boolean => address >= VDSO.start && address < VDSO.end;
  return {
    read(_, address, length) {
      const bytes = isInVdso(address)
        ? Buffer.from(vdso.subarray(Number(address - VDSO.start)).subarray(0, length))
        : dump.readHostMemory?.(address, length);
      if (!bytes?.length) throw badAddress(address);
      return bytes;
    },
    write: refuseChange,
    region(_, address) {
      if (isInVdso(address)) return { ...VDSO, permissions: 'rx', name: '[vdso]' };
      return address < VDSO.start
        ? { start: 0n, end: VDSO.start, permissions: 'r' }
        : { start: VDSO.end, end: (1n << 64n) - 1n };
    },
  };
}

export function dumpHost(dump: Dump, program: string | undefined, files: Files): Target {
  const path = program ? absolutePath(program) : builtFile('core-dump');
  const auxv = new ByteWriter();
  const entries = [AT.entry, entryOf(path), AT.vdso, VDSO.start, AT.interpreterBase, INTERPRETER_BASE, 0, 0];
  for (const word of entries) auxv.integer(word, 8);
  return {
    threads: { processes: () => [{ pid: DUMP_PID, attached: true }], list: () => [], find: () => undefined },
    memory: hostMemory(dump),
    files: withMappings(files),
    commands: [],
    loader: {
      executable: () => path,
      auxv: () => auxv.finish(),
      libraries: () => [],
      rendezvousPointer: () => undefined,
      threadLocalAddress() {
        throw new TargetError('no-thread', 'only host threads have thread-local storage');
      },
    },
    registerLayout: (dialect) => x86Layout(dialect, { avx: false, avx512: false, protectionKeys: false }),
    connect() {},
    disconnect() {},
  };
}

// The process that a vendor's dump is shown in when it comes without the host's core. It has what a client needs in
// order to find the devices' modules: an executable, and a vDSO for the symbols of the JIT interface.
import { absolutePath } from '../../../../bytes/paths';
import { AT } from '../../../../debuginfo/auxv';
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import { ElfFile, fileSource } from '../../../../debuginfo/elf-file';
import { HEADER_SIZE, PROGRAM_HEADER_SIZE, SHF } from '../../../../debuginfo/elf-format';
import { writeElf } from '../../../../debuginfo/elf-writer';
import { FormatError } from '../../../../debuginfo/errors';
import { builtFile } from '../../../../native/load-addon';
import type { Dump } from '../../../../plugins/api';
import { TargetError } from '../../../target/errors';
import { StandInThread } from '../../facade/facade-thread';
import { PAGE } from '../format/linux-notes';
import { DUMP_PID, type ProcessRemains } from './core-host';
import { withFile } from './mapped-files';

/** In the kernel's half of the address space, where no dump has memory. */
const VDSO = { start: 0xffffffff_ff000000n, end: 0xffffffff_ff002000n };
/** Without one, gdb takes the pc for the dynamic linker's entry, and lays the linker's symbols over the kernel's. */
const INTERPRETER_BASE = 0xffffffff_fe000000n;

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
  try {
    const entry = withFile(program, (fd) => new ElfFile(fileSource(fd)).entry);
    if (entry === undefined) throw new FormatError('it is not a regular file that can be read');
    return entry;
  } catch (error) {
    throw error instanceof FormatError
      ? new TargetError('refused', `${program} is no program: ${error.message}`)
      : error;
  }
}

export function standInProcess(dumps: readonly Dump[], program: string | undefined): ProcessRemains {
  const executable = program ? absolutePath(program) : builtFile('core-dump');
  const auxv = new ByteWriter();
  const entries = [AT.entry, entryOf(executable), AT.vdso, VDSO.start, AT.interpreterBase, INTERPRETER_BASE, 0, 0];
  for (const word of entries) auxv.integer(word, 8);
  const vdso = emptyVdso();
  return {
    threads: [new StandInThread(DUMP_PID, 'no kernel was running')],
    cpu: { avx: false, avx512: false, protectionKeys: false },
    auxv: auxv.finish(),
    mappings: [
      { start: 0n, end: VDSO.start, permissions: 'r' },
      { ...VDSO, permissions: 'rx', name: '[vdso]' },
    ],
    executable,
    read: (address, length) =>
      address >= VDSO.start
        ? vdso.subarray(Number(address - VDSO.start)).subarray(0, length)
        : (dumps.map((dump) => dump.readHostMemory?.(address, length)).find((bytes) => bytes?.length) ??
          Buffer.alloc(0)),
    whyMissing: () => undefined,
    pathOf: (_, listed) => listed,
  };
}

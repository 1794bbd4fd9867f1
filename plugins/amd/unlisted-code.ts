// The runtime's own core file holds only memory that is mapped for the GPU, and its list of code objects is not. The
// loaded code is, without symbols or debug information. Those come from the program, which has the whole code objects.
import { closeSync, constants, openSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';
import { bufferSource, ElfFile, fileSource } from '../../debuginfo/elf-file';
import { MAGIC, SHF } from '../../debuginfo/elf-format';
import type { DumpedMemory } from '../common/dumped-memory';
import { BUNDLE_SECTION, readBundles } from './offload-bundle';

const CODE_ALIGNMENT = 256n;

/** A loaded code object starts with its ELF header. */
export function loadAddressOf(pc: bigint, memory: DumpedMemory): bigint | undefined {
  for (let at = pc - (pc % CODE_ALIGNMENT); memory.has(at); at -= CODE_ALIGNMENT) {
    if (memory.readAvailable(at, MAGIC.length).equals(MAGIC)) return at;
  }
  return undefined;
}

export function codeObjectsOf(program: string): Buffer[] {
  const fd = openSync(encodeOsText(program), constants.O_NONBLOCK);
  try {
    const elf = new ElfFile(fileSource(fd));
    return [...readBundles(elf.data(elf.section(BUNDLE_SECTION)))].flat();
  } finally {
    closeSync(fd);
  }
}

/** All its code and constants are compared, so that another build of the program is not taken for it. */
export function isLoadedAt(image: Buffer, base: bigint, memory: DumpedMemory): boolean {
  return new ElfFile(bufferSource(image))
    .sections()
    .filter(({ flags }) => flags & SHF.alloc && !(flags & SHF.write))
    .every(({ address, offset, size }) =>
      memory.readAvailable(base + address, size).equals(image.subarray(offset, offset + size)),
    );
}

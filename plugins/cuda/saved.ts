// What makes sense of a GPU in one of the server's own core files.
import { HEADER } from '../../debuginfo/elf-format';
import type { DeviceModule, RestoredCode } from '../api';
import { CONVENTIONS } from './cubin/conventions';
import { disassembler } from './cubin/disassembler';

const ABI_VERSION_AT = 8;

/** Version 8 of the ABI has moved it from the flags' first byte to their second. */
function smTypeOf({ image }: DeviceModule): string {
  return `sm_${image.readUInt8(HEADER.flags + Number(image.readUInt8(ABI_VERSION_AT) >= 8))}`;
}

export function restore(modules: readonly DeviceModule[]): RestoredCode {
  // A GPU runs no cubin of a later architecture than its own.
  const newest = (): string =>
    modules.map(smTypeOf).sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))[0] ?? '';
  return { modules, conventions: CONVENTIONS, disassemble: disassembler(newest) };
}

// The kernel gives a set-user-ID program no privileges while an ordinary user traces it.
import { existsSync, statSync } from 'node:fs';
import { encodeOsText } from '../../../bytes/os-text';
import { AT, auxvEntry } from '../../../debuginfo/auxv';
import { statusField } from '../../host/proc-fields';
import { SYSCALL, SYSCALL_INSTRUCTION } from '../../host/x86-64/abi';
import type { Host } from '../../target/host';
import { MemoryReader } from '../../target/memory-reader';
import { wordBytes, wordValue } from '../../target/registers';
import type { Thread } from '../../target/target';

const MODE = { setUser: 0o4000, setGroup: 0o2010 };

/** For a process that has just executed the file. */
export function lacksPrivileges(pid: number): boolean {
  const path = `/proc/${pid}/exe`;
  // It may have been killed, or be a program that can only be executed.
  if (!existsSync(path)) return false;
  const { mode, uid, gid } = statSync(path);
  const lacks = (bits: number, field: string, id: number): boolean =>
    (mode & bits) === bits && Number(statusField(pid, field)?.split('\t')[1]) !== id;
  // Then the kernel ignores the bits, traced or not.
  if (statusField(pid, 'NoNewPrivs') === '1') return false;
  return lacks(MODE.setUser, 'Uid', uid) || lacks(MODE.setGroup, 'Gid', gid);
}

/** Makes a thread at a program's first instruction execute the same again, when it next runs. */
export function repeatExec({ memory, loader }: Host, { pid, registers }: Thread, path: string): void {
  const reader = new MemoryReader(memory, { pid });
  const vdso = memory.region(pid, auxvEntry(loader.auxv(pid), AT.vdso) ?? 0n);
  const at = reader.bytes(vdso.start, Number(vdso.end - vdso.start)).indexOf(SYSCALL_INSTRUCTION);
  // The stack starts with the count of arguments, their list, and that of the variables.
  const top = wordValue(registers.read('rsp') as Buffer);
  const name = encodeOsText(`${path}\0`);
  const values = {
    rip: vdso.start + BigInt(at),
    rax: BigInt(SYSCALL.execve),
    rdi: top - BigInt(name.length),
    rsi: top + 8n,
    rdx: top + 8n * (reader.word(top) + 2n),
  };
  memory.write({ pid }, values.rdi, name);
  for (const [register, value] of Object.entries(values)) registers.write(register, wordBytes(value));
}

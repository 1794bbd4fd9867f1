import { AT, auxvEntry } from '../../../debuginfo/auxv';
import { ByteReader } from '../../../debuginfo/byte-reader';
import { ElfFile, fileSource } from '../../../debuginfo/elf-file';
import type { Host, HostFile } from '../../target/host';
import type { Library } from '../../target/target';

/**
 * Until the dynamic loader has made its list, gdb lists the loader by itself, but only if ours is empty. With a preview
 * in it, it is not.
 */
export function programAndLoader(host: Host, pid: number): Library[] {
  const objects = host.objects(pid);
  const inspect = <T>(file: HostFile, section: string, look: (elf: ElfFile) => T): T | undefined =>
    objects.inspect(file, section, (fd) => look(new ElfFile(fileSource(fd))));
  const [program] = objects.list();
  const path =
    program && inspect(program, '.interp', (elf) => new ByteReader(elf.data(elf.section('.interp'))).string());
  const bias = auxvEntry(host.loader.auxv(pid), AT.interpreterBase);
  const dynamic = path && bias && inspect({ path, bias }, '.dynamic', (elf) => elf.section('.dynamic')?.address);
  if (!dynamic) return [];
  const unlisted = { linkMap: 0n, namespace: 0n };
  return [
    { ...unlisted, path: '', bias: 0n, dynamic: 0n },
    { ...unlisted, path, bias, dynamic: bias + dynamic },
  ];
}

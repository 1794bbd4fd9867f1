// A host frame finds a device's variables, however the host's side was compiled and stripped.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { plugin } from '../../plugins/amd/plugin';
import { constructorCalls } from '../../server/accelerator/views/constructor-calls';
import { findPlaceholders } from '../../server/accelerator/views/placeholders';
import { scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { hipObject, linkHip, serveHip, withHip } from './hip';

const open = (path: string) => new ElfFile(bufferSource(readFileSync(path)));

/** A stripped file whose constructor is that code, with `one` and `other` in its data. */
function constructedBy(code: string, ...flags: string[]) {
  const [source, program] = [join(scratchDirectory(), 'constructor.s'), join(scratchDirectory(), 'program')];
  writeFileSync(
    source,
    `.section .init_array; .quad first
     .section .hip_fatbin, "a"; .ascii "damaged"
     .section .rodata; name: .asciz "name"
     .data; .globl one, other; one: .long 1; other: .long 2
     .text; unrelated: ret
     first: ${code}\n`,
  );
  execFileSync('gcc', ['-nostdlib', '-Wl,-e,0', ...flags, source, '-o', program]);
  execFileSync('strip', ['--discard-all', '--keep-symbol=unrelated', program]);
  return open(program);
}

const registration = (size: string, address = 'lea one(%rip), %rsi') =>
  `${address}; inside: lea name(%rip), %rdx; mov %rdx, %rcx; mov $${size}, %r9d; call unrelated; ret`;

const placeholdersOf = (elf: ElfFile) =>
  findPlaceholders(elf, elf, 0n, { ...plugin.embedded, modules: () => [Buffer.from('damaged')] }, () => 0n).map(
    ({ name, start, end }) => [name, start, Number(end - start)],
  );

describe('in a stripped file', () => {
  test('a number that points among the arguments of a call does not hide that call', () => {
    const elf = constructedBy(`mov $inside, %eax; call second; ret; second: ${registration('4')}`, '-no-pie');
    expect([...constructorCalls(elf)].map(([, variable]) => variable)).toContain(elf.findSymbol('one').value);
  });

  test('an entry of the GOT is named by the dynamic symbols, also where others are left', () => {
    const elf = constructedBy(registration('4', 'mov other@GOTPCREL(%rip), %rsi'), '-shared');
    expect(placeholdersOf(elf)).toEqual([['name', elf.findSymbol('other').value, 4]]);
  });

  test.each([
    ['reaches past the data', registration('4000')],
    [
      'has an address for its alignment',
      registration('other', 'mov $name, %esi').replace(
        'mov %rdx, %rcx',
        'mov $name, %ecx; mov $one, %edx; mov $4, %r8d',
      ),
    ],
  ])('a call that %s is no registration, even if no module can be read', (_, code) => {
    expect(placeholdersOf(constructedBy(code, '-no-pie'))).toEqual([]);
  });
});

withHip('a host frame shows the variables of a program', () => {
  test.each([['-fsanitize=address'], ['-mcmodel=large'], ['-mcmodel=medium', '-mlarge-data-threshold=1']])(
    'that is built with %s',
    async (...flags) => {
      const object = hipObject('variables', 22, ...flags.flatMap((flag) => ['-Xarch_host', flag]));
      const program = linkHip(object, flags[0], '-static-libasan');
      const gdb = await connectGdb((await serveHip('gfx942', [program])).server.port, program);
      await gdb.transcript(
        '(gdb) break main\n(gdb) continue\n(gdb) print {counter, weights[2], on_both}\n = {7, 3, 1}',
      );
    },
  );
});

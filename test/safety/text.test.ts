// Names that users choose stay text, in each packet, XML and JSON body that carries them.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { gdbOn, lldbOn } from '../support/command-client';
import { cpuProgram, launchOf } from '../support/programs';

const NAMES = ['<a b="c">&amp;', '$#}*;:,\'\\"', 'é€ `x` %s'];

describe.each(NAMES)('%s', (name) => {
  function program() {
    const directory = join(scratchDirectory(), name);
    mkdirSync(directory);
    copyFileSync(cpuProgram('library.c', '-shared', '-fPIC'), join(directory, 'library'));
    return [cpuProgram('named.c'), name, join(directory, 'library')];
  }

  function renamedKernel() {
    const [host, original, , ...size] = launchOf('fill', 1, 32);
    const file = join(scratchDirectory(), 'kernel.elf');
    copyFileSync(original, file);
    // objcopy cannot take every character, so the name is written over one of the same length.
    const placeholder = 'Q'.repeat(Buffer.byteLength(name));
    execFileSync('llvm-objcopy-22', ['--strip-debug', `--redefine-sym=fill=${placeholder}`, file]);
    writeFileSync(
      file,
      readFileSync(file, 'latin1').replace(placeholder, () => Buffer.from(name).toString('latin1')),
      'latin1',
    );
    return [host, file, name, ...size];
  }

  test("a thread's name and a library's path, in gdb", async () => {
    const command = program();
    const { gdb } = await gdbOn(command, '--no-startup-with-shell');
    await gdb.transcript('(gdb) set charset UTF-8\n(gdb) break library_function\n(gdb) continue\n Breakpoint 1');
    expect(await gdb.command('info threads')).toContain(`"${name}"`);
    expect(await gdb.command('info sharedlibrary')).toContain(command[2]);
    expect(await gdb.command('info os threads')).toContain(name);
  });

  test("a thread's name and a library's path, in lldb", async () => {
    const command = program();
    const { lldb } = await lldbOn(command, 22, '--no-startup-with-shell');
    await lldb.transcript('(lldb) b library_function\n(lldb) continue\n breakpoint 1');
    expect(await lldb.command('thread list')).toContain(`name = '${name}'`);
    expect(await lldb.command('image list')).toContain(command[2]);
  });

  test("a kernel's name", async () => {
    const { gdb } = await gdbOn(renamedKernel(), '--no-startup-with-shell');
    await gdb.command('monitor break-on-launch on');
    await gdb.command('continue');
    expect(await gdb.command('info threads')).toContain(`"${name} block(0,0,0) thread(0,0,0)"`);
    expect(await gdb.command('monitor kernels')).toContain(name);
    const { lldb } = await lldbOn(renamedKernel(), 22, '--no-startup-with-shell');
    await lldb.command('process plugin packet monitor break-on-launch on');
    await lldb.command('continue');
    expect(await lldb.command('thread list')).toContain(`name = '${name} block(0,0,0) thread(0,0,0)'`);
  });
});

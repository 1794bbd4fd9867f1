// The fast paths, compared with the plain ones.
import { execFileSync } from 'node:child_process';
import { decodeInstruction } from '../../server/target/x86-64-instruction';
import { gdbOn } from '../support/command-client';
import { cpuProgram, placeOf } from '../support/programs';

test.each(['libc.so.6', 'libm.so.6', 'libstdc++.so.6'])('instructions of %s decode as objdump has them', (name) => {
  const listing = execFileSync('objdump', ['-d', '-w', `/usr/lib/x86_64-linux-gnu/${name}`], {
    encoding: 'latin1',
    maxBuffer: 1 << 28,
  });
  const wrong = [];
  let [seen, decoded] = [0, 0];
  for (const [line, address, digits, text] of listing.matchAll(/^ *(\w+):\t([0-9a-f ]+)\t(.*)$/gm)) {
    const bytes = Buffer.from(digits.replaceAll(' ', ''), 'hex');
    const instruction = decodeInstruction(Buffer.concat([bytes], 15));
    seen++;
    if (!instruction) continue;
    decoded++;
    const end = Number.parseInt(address, 16) + bytes.length;
    const [, jump, target] = /^(?:bnd )?(j[\w,]+) +(\w+)/.exec(text) ?? [];
    const relative = /\(%rip\).*# (\w+)/.exec(text)?.[1];
    const isRight =
      instruction.size === bytes.length &&
      !/^(\w+ )?(call|ret|syscall|int|loop|xbegin|jmp +\*)/.test(text) &&
      instruction.flow === (jump === 'jmp' ? 'jump' : jump ? 'branch' : 'next') &&
      (!jump || (end + instruction.distance).toString(16) === target) &&
      (instruction.relativeOperand && (end + bytes.readInt32LE(instruction.relativeOperand)).toString(16)) === relative;
    if (!isRight) wrong.push(line);
  }
  expect(wrong.slice(0, 10)).toEqual([]);
  expect(decoded / seen).toBeGreaterThan(0.7);
});

describe('`next` stops where it does without range stepping, in the same state', () => {
  async function walk(level: string, ...settings: string[]) {
    const { gdb } = await gdbOn([cpuProgram('lines.c', level)]);
    for (const line of ['tbreak loops', 'continue', ...settings]) await gdb.command(line);
    const stops = [];
    while (stops.length < 40 && !/main \(/.test(stops.at(-1) ?? '')) {
      const stop = (await gdb.command('next')).replace(/argv=\w+/, '');
      stops.push(stop + (await gdb.command('printf "%p %ld %g %Lg %s", $pc, total, real, wide, text')));
    }
    return stops;
  }

  test.each([
    ['-O0', 'echo'],
    ['-O1', 'echo'],
    ['-O0', 'watch text[70]'],
  ])('%s, %s', async (level, setting) => {
    const fast = await walk(level, setting);
    expect(fast.length).toBeGreaterThan(7);
    expect(fast).toEqual(await walk(level, setting, 'set range-stepping off'));
  });

  test('over a loop that would take hours to step', async () => {
    const { gdb } = await gdbOn([cpuProgram('lines.c', '-O0')]);
    await gdb.transcript(`
      (gdb) tbreak loops
      (gdb) continue
      (gdb) stepi
      (gdb) set var i = -300000000
      (gdb) next
      real = real`);
  });
});

describe('a busy conditional breakpoint', () => {
  test.each(['target', 'host'])('misses no hit among threads and signals, tested on the %s', async (side) => {
    const { gdb, server } = await gdbOn([cpuProgram('lines.c', '-O0'), 'busy']);
    await gdb.transcript(`
      (gdb) set breakpoint condition-evaluation ${side}
      (gdb) break ${placeOf('lines.c', 'global')} if index % 250 == 249
      (gdb) break *division if $rax % 250 == 249
      (gdb) ignore 1 99
      (gdb) ignore 2 99
      (gdb) continue
      exited normally
      (gdb) info breakpoints
      hit 4 times
      hit 12 times`);
    await server.waitFor(/total 499500/);
  });

  test('on an instruction that faults gives the fault in its own place', async () => {
    const { gdb, server } = await gdbOn([cpuProgram('lines.c', '-O0'), 'fault']);
    await gdb.transcript(`
      (gdb) break *division if $rax < 0
      (gdb) continue
      SIGFPE
      (gdb) print $pc == &division
      = 1
      (gdb) delete
      (gdb) continue
      exited normally`);
    await server.waitFor(/signal 8 in place/);
  });

  test('on a watched store reports the watchpoint after the instruction', async () => {
    const { gdb } = await gdbOn([cpuProgram('lines.c', '-O0'), 'busy']);
    const [, store] = /(0x\w+) <\+\d+>:\s+mov +%r\w+,.*<total>/.exec(await gdb.command('disassemble busy'));
    await gdb.transcript(`
      (gdb) break *${store} if total < 0
      (gdb) awatch total if total == 4950
      (gdb) continue
      busy (index=99)
      (gdb) print $pc - ${store}
      0x7`);
  });
});

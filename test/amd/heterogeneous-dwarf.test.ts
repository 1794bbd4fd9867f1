// LLVM's DWARF extensions, which only ROCm's compiler emits. These are written from their specification.
import fc from 'fast-check';
import { OP } from '../../debuginfo/dwarf/constants';
import { evaluate } from '../../debuginfo/dwarf/evaluate';
import { decodeExpression, encodeExpression } from '../../debuginfo/dwarf/expression-codec';
import { Unavailable } from '../../debuginfo/dwarf/location';
import { operation } from '../../debuginfo/dwarf/model';
import { Frame } from '../../debuginfo/dwarf/unwind';
import { FormatError } from '../../debuginfo/errors';
import { gdbDriver, lldbDriver } from '../support/drivers';
import { amdHost, amdKernel, gdbOnAmd, lldbOnAmd, withDbgapi } from './support';

const UNIT = { addressSize: 8 };
const counting = (first: number, length: number) => Buffer.from(Array.from({ length }, (_, i) => first + i));

/** Lane 2. Register N holds the bytes 16N, 16N + 1 and so on; memory holds its address, plus 16 times its space. */
function frameWith(registers = []) {
  const machine = {
    index: 2,
    stackPointer: 99,
    isPreserved: () => true,
    registerSize: () => 16,
    readRegister: (number) => counting(16 * number, 16),
    readMemory: (address, size, space = 0n) => counting(Number((address + 16n * space) % 256n), size),
    rulesAt: () => ({ cfa: { register: 0, offset: 0n, space: 6n }, registers: new Map(registers), returnColumn: 16 }),
  };
  return new Frame(machine, 0n);
}

const parse = (hex: string) => decodeExpression(Buffer.from(hex.replaceAll(' ', ''), 'hex'), UNIT);

test.each([
  ['form_aspace_address', '34 33 e902', '34353637'],
  ['push_lane and offset', '51 e903 34 1e e904', '18191a1b'],
  ['offset_uconst, in memory', '34 33 e902 e90502', '36373839'],
  ['bit_offset', '51 48 e906', '13141516'],
  ['aspace_bregx', '35 e909 01 02', '62636465'],
  ['a load from a register', '52 9401 35 e902', '70717273'],
  ['piece_end', '51 9302 52 9304 e90a e90501', '11202122'],
  ['extend', '51 e90b 10 02', '10111011'],
  ['select_bit_piece', '51 52 36 e90c 08 04', '10212213'],
  ['call_frame_entry_reg', 'e907 03', '50515253'],
  ['the space of the frame', '9c e90504', '64656667'],
])('%s', (_, hex, bytes) => {
  const frame = frameWith([[3, { kind: 'in-register', number: 5 }]]);
  expect(frame.contents(evaluate(parse(hex), frame), 4).toString('hex')).toBe(bytes);
  expect(encodeExpression(parse(hex)).toString('hex')).toBe(hex.replaceAll(' ', ''));
});

test('an undefined part, and a rule that needs itself, are unavailable', () => {
  const frame = frameWith([[3, { kind: 'at-expression', expression: parse('e907 03') }]]);
  for (const hex of ['51 9302 e908 9302', 'e907 03']) {
    expect(() => frame.contents(evaluate(parse(hex), frame), 4)).toThrow(Unavailable);
  }
});

test('any expression gives bytes, or is refused in words', () => {
  const codes = Object.values(OP).filter((code) => code !== OP.skip && code !== OP.bra);
  const small = fc.constantFrom(0, 1, 2, 8, 32, 64, 1000);
  const step = fc.oneof(
    fc.constantFrom([OP.lit0 + 8], [OP.regx, 1]),
    fc.tuple(fc.constantFrom(...codes), small, small),
  );
  const property = fc.property(fc.array(step, { maxLength: 8 }), (steps) => {
    const frame = frameWith();
    const expression = steps.map((each) => operation(...each));
    try {
      expect(frame.contents(evaluate(expression, frame), 4).length).toBeLessThanOrEqual(4);
    } catch (error) {
      if (!(error instanceof FormatError || error instanceof Unavailable)) throw error;
    }
  });
  fc.assert(property);
});

withDbgapi("a code object in the form of ROCm's compiler", () => {
  const FILE = '../amd/programs/rocm-form.s';
  const clients = { gdb: [gdbOnAmd, gdbDriver], lldb: [lldbOnAmd, lldbDriver] };

  test.each(['gdb', 'lldb'])('shows its frames and variables in %s', async (name) => {
    const [start, drive] = clients[name];
    const session = await start('gfx942', [amdHost('launch.c'), amdKernel('gfx942', FILE, '-g0'), 'outer', '1', '8']);
    const driver = drive(session[name]);
    await session[name].command('b rocm-form.c:3');
    await driver.move('continue');
    await driver.deleteBreakpoints();
    await session[name].monitor('focus thread 5');
    await driver.move('continue');
    expect(await driver.frames()).toEqual(['inner rocm-form.c:3', 'outer rocm-form.c:12']);
    expect(await driver.value('in_lane')).toBe('55');
    expect(await driver.value('on_stack', 1)).toBe('15');
    expect(await driver.value('spilled', 1)).toBe('25');
    expect(await driver.value('in_lds[6]', 1)).toBe('36');
    expect([await driver.value('as_float', 1), await driver.value('factor')]).toEqual(['15', '42']);
    const shadowed = await session[name].command(name === 'gdb' ? 'print data' : 'p data');
    expect(shadowed).toMatch(/optimized out|Couldn't materialize/);
    await driver.assign('spilled', '1025', 1);
    await driver.assign('in_lane', '2055');
    await driver.move('continue');
    await session.server.waitFor(new RegExp(`sum ${8 * 70 + 2 * 28 + 3000}`));
  });

  test('shows a lane that is switched off where it says', async () => {
    const { gdb } = await gdbOnAmd('gfx942', [
      amdHost('launch.c'),
      amdKernel('gfx942', FILE, '-g0'),
      'parted',
      '1',
      '8',
    ]);
    const driver = gdbDriver(gdb);
    await gdb.transcript('(gdb) break rocm-form.c:3\n(gdb) continue\n(gdb) set $lane = 1');
    expect(await driver.frames()).toEqual(['inner rocm-form.c:3', 'parted rocm-form.c:21']);
    await gdb.command('set $lane = 5');
    expect([await driver.frames(), await driver.value('on_stack')]).toEqual([['parted rocm-form.c:23'], '15']);
  });
});

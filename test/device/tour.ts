// The one transcript: every client goes through it, on every route to the server.
import type { Lldb } from '../support/command-client';
import { type Driver, lldbDriver } from '../support/drivers';
import { hostProgram, kernel, placeOf } from '../support/programs';

const [KERNEL, HELPER, HOST] = ['tour/kernel.c', 'tour/helper.c', 'tour/host.c'];
const at = (name: string, mark: string, file = KERNEL) => `${name} ${placeOf(file, mark)}`;

export function tourCommand(...flags: string[]): string[] {
  return [
    hostProgram(HOST),
    kernel(KERNEL, kernel(HELPER, '-O2', '-c', ...flags.filter((flag) => /^-g/.test(flag))), ...flags),
  ];
}

/** The kernel again, in TypeScript. `kept` is what the debugger has assigned in thread 0 of block 0. */
function model(kept = -20) {
  const leaf = (number: number) => (number + 7) * 2 + [10, 20, 30, 40][(number + 7) & 3] + 1;
  const tile = (block: number, me: number) => {
    const value = block === 0 && me === 0 ? kept : me * 3 - 20;
    return leaf(me) + leaf(value < 0 ? 100 - value : value);
  };
  const out = (i: number) => (5 + (i % 2 ? 1 : -1) * tile(i >> 6, 63 - (i % 64))) * 3;
  return { leaf, tile, out, sum: Array.from({ length: 128 }, (_, i) => (i + 1) * out(i)).reduce((a, b) => a + b) };
}

async function expectAfter(driver: Driver, motion: Parameters<Driver['move']>[0], frame: string): Promise<string> {
  const said = await driver.move(motion);
  expect([said, (await driver.frames())[0]]).toEqual([said, frame]);
  expect(await driver.threadName()).toBe('tour block(0,0,0) thread(0,0,0)');
  return said;
}

async function firstStop(driver: Driver): Promise<void> {
  await expectAfter(driver, 'continue', at('inlined', 'inlined'));
  expect(await driver.frames()).toEqual([at('inlined', 'inlined'), at('leaf', 'leaf'), at('tour', 'first')]);
  await driver.deleteBreakpoints();
  expect(await driver.value('doubled')).toBe('14');
  expect(await driver.value('in_global')).toBe('7');
  expect(await driver.value('table[2]')).toBe('30');
  expect(await driver.value('tile[5]', 2)).toBe('505');
  expect(await driver.value('in_local[0]', 2)).toBe('1000');
  expect(await driver.value('threadIdx.x + blockIdx.x')).toBe('0');
  expect(await driver.value('blockDim.x * gridDim.x')).toBe('128');
}

async function assignInRegister(driver: Driver): Promise<void> {
  await driver.breakAt(HELPER, 'kept');
  await expectAfter(driver, 'continue', at('in_register', 'kept', HELPER));
  await driver.deleteBreakpoints();
  expect(await driver.value('kept')).toBe('-20');
  await driver.assign('kept', '-33');
  expect(await driver.value('kept')).toBe('-33');
}

/**
 * Up to the kernel's last line. `printsResults` is false for a client that shows no value at `finish`, and `lanes` is
 * the size of the device's waves.
 */
export async function tourUnoptimized(driver: Driver, printsResults = true, lanes = 32): Promise<void> {
  const { leaf, tile } = model(-33);
  await firstStop(driver);
  expect(await driver.value('p->scale', 2)).toBe('3');
  await driver.assign('in_local[0]', '77', 2);
  expect(await driver.value('in_local[0]', 2)).toBe('77');
  await driver.move('finish');
  expect((await driver.frames())[0]).toMatch(/^leaf /);
  const finished = await expectAfter(driver, 'finish', at('tour', 'first'));
  if (printsResults) expect(finished).toMatch(new RegExp(`(Value returned is|Return value:).* = ${leaf(0)}\\n`));
  await expectAfter(driver, 'next', at('tour', 'second'));
  expect(await driver.value('first')).toBe(String(leaf(0)));

  await assignInRegister(driver);
  await expectAfter(driver, 'finish', at('tour', 'second'));
  await expectAfter(driver, 'next', at('tour', 'third'));
  expect(await driver.value('second')).toBe('133');
  await expectAfter(driver, 'step', at('leaf', 'leaf'));
  expect(await driver.value('number')).toBe('133');
  await expectAfter(driver, 'finish', at('tour', 'third'));
  await expectAfter(driver, 'next', at('tour', 'store'));
  await expectAfter(driver, 'next', at('tour', 'barrier'));

  // The block's other wave, if it has one, has not stored yet, and must have by the time the barrier is behind us.
  expect(await driver.value('tile[63]')).toBe(lanes < 64 ? '563' : String(tile(0, 63)));
  await expectAfter(driver, 'next', at('tour', 'branch'));
  expect(await driver.value('tile[63]')).toBe(String(tile(0, 63)));
  await expectAfter(driver, 'next', at('tour', 'even'));
  await expectAfter(driver, 'next', at('tour', 'joined'));
  expect(await driver.value('in_local[1]')).toBe(String(5 - tile(0, 63)));
}

/** The optimizer orders lines as it likes, so this asks only for what its debug information holds. */
export async function tourOptimized(driver: Driver): Promise<void> {
  await firstStop(driver);
  await assignInRegister(driver);
  // This one is in a register that the callee must preserve.
  expect(await driver.value('first', 1)).toBe(String(model().leaf(0)));
  await driver.move('finish');
  const visited = [];
  while (visited.at(-1) !== at('tour', 'joined') && visited.length < 30) {
    await driver.move('next');
    visited.push((await driver.frames())[0]);
    if (visited.at(-1) === at('tour', 'joined')) expect(await driver.value('p->scale')).toBe('3');
  }
  expect(visited).toEqual(expect.arrayContaining([at('tour', 'barrier'), at('tour', 'joined')]));
  expect(await driver.threadName()).toBe('tour block(0,0,0) thread(0,0,0)');
  expect(await driver.value('tile[63]')).toBe(String(model(-33).tile(0, 63)));
}

export const setKernelBreakpoint = (driver: Driver) => driver.breakAt(KERNEL, 'inlined');
export const TOUR_RESULT = new RegExp(`sum = ${model(-33).sum}\\s`);
export const UNTOUCHED_RESULT = new RegExp(`sum = ${model().sum}\\s`);

export async function endOnHost(driver: Driver): Promise<void> {
  await driver.breakAt(HOST, 'after');
  await driver.move('continue');
  expect((await driver.frames())[0]).toBe(at('main', 'after', HOST));
  expect(await driver.value('out[63]')).toBe(String(model(-33).out(63)));
  expect(await driver.move('continue')).toMatch(/exited normally|exited with status = 0/);
}

export async function wholeTour(driver: Driver, level: string, printsResults = true): Promise<void> {
  await setKernelBreakpoint(driver);
  await (level === '-O0' ? tourUnoptimized(driver, printsResults) : tourOptimized(driver));
  await endOnHost(driver);
}

/** From the stop at which the device appears. Each command blocks, so each side must hand over to the other. */
export async function tourOnSecondTarget(lldb: Lldb, device: string, tour = tourUnoptimized): Promise<void> {
  const driver = lldbDriver(lldb);
  await lldb.transcript('(lldb) target list\n target #0\n * target #1');
  await setKernelBreakpoint(driver);
  await lldb.transcript(`
    (lldb) target select 0
    (lldb) continue
    ${device} is stopped, so the host has stopped too
    (lldb) target select 1`);
  await tour(driver);
  await lldb.transcript(`
    (lldb) continue
    The device is idle, and the host is stopped
    (lldb) target select 0
    (lldb) continue
    exited with status = 0`);
}

// Frames and callers' variables at every instruction of chain.hip. What is expected comes from the calls and returns
// that the simulator is about to execute, and not from any unwinder.
import { connectGdb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { hipProgram, hipSource, serveHip, withHip } from './hip';

/** Each function that calls another, with its variables. `down` is called with 2, and then with 1. */
const CALLERS = [
  'chain (out=, magic=1234) mine = 1237',
  'middle (a=55)',
  'down (n=2)',
  'down (n=1)',
  'aligned (b=77) pair = {77, 77}',
  'meet (m=33)',
  '__syncthreads ()',
  '__barrier (n=3)',
];

/** Outermost first, and without the kernel's made-up caller or the innermost frame, whose variables may not have their values yet. */
function callersIn(backtrace: string) {
  const frames = backtrace.split(/^#\d+ +/m).slice(2, -1);
  return frames.reverse().map((frame) => {
    const [, address, call] = /^(?:0x(\w+) in )?(.*?\))/.exec(frame);
    const variables = frame.match(/\b(mine|pair) = .*/g) ?? [];
    return { address: Number(`0x${address}`), text: [call.replace(/0x\w+/, ''), ...variables].join(' ') };
  });
}

withHip('in a HIP program', () => {
  test.each([
    [22, 'gfx942'],
    [24, 'gfx1030'],
  ])('of clang %d for %s, every instruction of a call chain has its callers', async (clang, gpu) => {
    const program = hipProgram('chain', clang);
    const { server, driver } = await serveHip(gpu, [program]);
    const gdb = await connectGdb(server.port, program);
    await gdb.transcript(`
      (gdb) tbreak chain
      (gdb) continue
      , chain (out=
      (gdb) tbreak ${placeOf(hipSource('chain'), 'call')}
      (gdb) continue
      (gdb) set $lane = 3`);
    const returns: number[] = [];
    const seen = new Set<string>();
    let count = 0;
    while (count === 0 || returns.length > 0) {
      const pc = Number(await gdb.command('output (long) $pc'));
      const { mnemonic, size } = driver.instructionAt(pc);
      if (mnemonic === 's_swappc_b64') returns.push(pc + size);
      if (mnemonic === 's_setpc_b64') returns.pop();
      await gdb.command('stepi');
      if (returns.length === 0) continue;
      const backtrace = await gdb.command('backtrace -full');
      const callers = callersIn(backtrace);
      const expected = returns.map((address) => ({ address, text: expect.stringMatching(/./) }));
      expect([backtrace, callers]).toEqual([backtrace, expected]);
      expect([backtrace, callers.filter(({ text }) => !CALLERS.includes(text))]).toEqual([backtrace, []]);
      seen.add(callers.map(({ text }) => /\w+( \(n=[12])?/.exec(text)[0].replace(' (n=', ' ')).join(', '));
      count++;
    }
    expect([...seen]).toEqual([
      'chain',
      'chain, middle',
      'chain, middle, down 2',
      'chain, middle, down 2, down 1',
      'chain, middle, aligned',
      'chain, middle, meet',
      'chain, middle, meet, __syncthreads',
      'chain, middle, meet, __syncthreads, __barrier',
    ]);
    expect(count).toBeGreaterThan(600);
    await gdb.transcript('(gdb) continue\n exited normally');
    await server.waitFor(/result 1438/);
  });
});

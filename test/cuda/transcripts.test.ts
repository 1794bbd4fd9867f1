// Every client in every circumstance, on the stand-in for libcuda.
import { inAllCircumstances, type Stage } from '../device/circumstances';
import { place } from '../device/transcripts';
import { placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { KERNELS } from './cubin';
import { standIn } from './stand-in';
import { EXITED, tourOf } from './stories';

const CLIENTS_IN_QUICK_RUN = 2;
const at = (name: string, mark: string) => `${name} ${placeOf(KERNELS, mark)}`;

function transcript(title: string, body: (stage: Stage, program: ReturnType<typeof standIn>) => Promise<unknown>) {
  let program: ReturnType<typeof standIn>;
  const job = async () => {
    program = standIn({ blocks: 1 });
    return { command: program.command, serve: (...args: string[]) => startServer(args, { env: program.env }) };
  };
  inAllCircumstances('cuda', title, job, (stage) => body(stage, program), CLIENTS_IN_QUICK_RUN);
}

transcript('the tour', tourOf);

transcript('a condition that the client tests finds its lane', async ({ driver, client }) => {
  await driver.breakAt(KERNELS, 'store', client.startsWith('gdb') ? 'me == 5.0' : 'me == 5');
  await driver.move('continue');
  expect(await place(driver)).toEqual([at('nested', 'store'), 5]);
  await driver.deleteBreakpoints();
  expect(await driver.move('continue')).toMatch(EXITED);
});

transcript('with the breakpoint still set, a step from a hit ends in its lane', async ({ driver, client }) => {
  const hit = async (mark: string) => {
    if (mark !== 'first') await driver.deleteBreakpoints();
    await driver.breakAt(KERNELS, mark);
    await driver.move('continue');
    await driver.move('continue');
    return (await place(driver))[1];
  };
  let lane = await hit('first');
  await (client === 'lldb-dap' ? driver.move('next') : driver.until(KERNELS, 'store'));
  expect((await place(driver))[1]).toBe(lane);
  lane = await hit('call');
  await driver.move('step');
  expect(await place(driver)).toEqual([expect.stringMatching(/^middle /), lane]);
  lane = await hit('leaf');
  await driver.move('finish');
  expect(await place(driver)).toEqual([at('middle', 'middle'), lane]);
  lane = await hit('last');
  await driver.move('next');
  expect((await place(driver))[1]).toBe(lane);
});

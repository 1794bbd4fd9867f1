// Hits and steps, for any device that runs the kernels of test/programs/kernels.c.
import type { Driver } from '../support/drivers';
import { placeOf } from '../support/programs';
import { inAllCircumstances, type Stage } from './circumstances';
import type { Rig } from './suite';
import { EXITED } from './user';

const FILE = 'kernels.c';
const at = (name: string, mark: string) => `${name} ${placeOf(FILE, mark)}`;

/** The innermost frame, and the lane's index in its block by the thread's name and by its variables. */
export async function place(driver: Driver) {
  const [, thread] = /thread\((\d+),/.exec(await driver.threadName());
  expect(await driver.value('threadIdx.x')).toBe(thread);
  return [(await driver.frames())[0], Number(thread)];
}

export function transcripts(vendor: string, { lanes, launchOf, prepare }: Rig, clientsInQuickRun?: number): void {
  const transcript = (title: string, launch: Parameters<Rig['launchOf']>, body: (stage: Stage) => Promise<unknown>) =>
    inAllCircumstances(
      vendor,
      title,
      async () => ({ ...(await prepare()), command: launchOf(...launch) }),
      body,
      clientsInQuickRun,
    );

  transcript('a condition on a float is tested for every lane', ['fill', 2, 6], async ({ driver, client }) => {
    const suffix = client.startsWith('lldb') ? 'f' : '';
    await driver.breakAt(FILE, 'fill', `half == 1.5${suffix} || half >= 5.0${suffix}`);
    const ids = [];
    const wanted = [3, 10, 11];
    for (let said = await driver.move('continue'); !EXITED.test(said); said = await driver.move('continue')) {
      const id = Number(await driver.value('id'));
      // lldb gives a condition half a second. After a longer stall it stops for that lane and the next, and says why.
      if (wanted.includes(id) || !/Reached timeout while|temporary region for the result/.test(said)) ids.push(id);
    }
    expect(ids.sort((a, b) => a - b)).toEqual(wanted);
  });

  transcript(
    'with the breakpoint still set, a step from a hit ends in its lane',
    ['stages', 1, lanes + 3],
    async ({ driver, client }) => {
      const hit = async (mark: string) => {
        if (mark !== 'stage1') await driver.deleteBreakpoints();
        await driver.breakAt(FILE, mark);
        await driver.move('continue');
        const [, lane] = await place(driver);
        // The second hit is that of another lane, while yet others wait.
        await driver.move('continue');
        const [, second] = await place(driver);
        expect(second).not.toBe(lane);
        return second;
      };
      let lane = await hit('stage1');
      await driver.move('next');
      expect(await place(driver)).toEqual([at('stages', 'stage2'), lane]);
      lane = await hit('stage3');
      await driver.move('step');
      expect(await place(driver)).toEqual([at('triple', 'triple'), lane]);
      lane = await hit('halve');
      await driver.move('finish');
      expect(await place(driver)).toEqual([at('stages', 'stage4'), lane]);
      if (client === 'lldb-dap') return;
      lane = await hit('stage5');
      await driver.until(FILE, 'stage7');
      expect(await place(driver)).toEqual([at('stages', 'stage7'), lane]);
      expect(await driver.value('sum')).toBe(String(Math.floor((9 * lane + 3) / 2) + 3));
    },
  );

  transcript(
    '`next` ends over a loop that calls a function and waits for another wave',
    ['polling', 1, 2 * lanes],
    async ({ driver }) => {
      await driver.breakAt(FILE, 'poll');
      await driver.move('continue');
      await driver.deleteBreakpoints();
      await driver.move('next');
      expect(await place(driver)).toEqual([at('polling', 'polled'), 0]);
      expect(await driver.move('continue')).toMatch(EXITED);
    },
  );

  transcript('`monitor focus` shows one lane, and moves nothing', ['fill', 2, 6], async ({ driver }) => {
    await driver.breakAt(FILE, 'fill');
    await driver.move('continue');
    await driver.monitor('focus block 1 thread 4');
    await driver.move('continue');
    expect(await driver.threadName()).toBe('fill block(1,0,0) thread(4,0,0)');
    expect(await driver.value('blockIdx.x * 100 + threadIdx.x')).toBe('104');
    expect(await driver.value('(*data)[2]')).toBe('0');
    let hits = 1;
    while (!EXITED.test(await driver.move('continue'))) hits++;
    expect(hits).toBe(12);
  });
}

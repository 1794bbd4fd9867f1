import { altered } from '../device/altered';
import { placeOf } from '../support/programs';
import { MODELS } from './simulator/models';
import { amdHost, amdKernel, gdbOnAmd, onEachGpu } from './support';

const FILE = '../amd/programs/divergent.c';

onEachGpu((gpu) => {
  const { lanes } = MODELS[gpu];
  const start = (level: string) =>
    gdbOnAmd(gpu, [amdHost('launch.c'), amdKernel(gpu, FILE, level), 'part', '1', `${lanes}`]);

  test.each(['-O0', '-O2'])('at %s a lane that is switched off is shown where it really goes on', async (level) => {
    const { gdb, driver } = await start(level);
    const executed = [];
    driver.trace = (wave, { mnemonic }) => executed.push({ mnemonic, pc: wave.pc, exec: wave.mask('exec') });
    await gdb.transcript(`(gdb) monitor every-lane off\n(gdb) break ${placeOf(FILE, 'visit')}`);
    const shown = [];
    while (!/exited normally/.test(await gdb.command('continue'))) {
      const exec = BigInt(await gdb.command('output $gpu_exec'));
      const from = executed.length;
      for (let lane = lanes - 8; lane < lanes; lane++) {
        if ((exec >> BigInt(lane)) & 1n) continue;
        await gdb.command(`set $lane = ${lane}`);
        shown.push({ lane, from, pc: Number(await gdb.command('output (long) $pc')) });
      }
    }
    expect(shown.length).toBeGreaterThan(10);
    for (const { lane, from, pc } of shown) {
      // Nothing of its own may come sooner. Only spills do, for which all lanes are on.
      const own = executed.slice(from).filter(({ exec }) => (exec >> BigInt(lane)) & 1n);
      const arrival = own.findIndex((each) => each.pc === pc);
      const isEnd = arrival < 0 && executed.at(-1).pc === pc;
      const before = own.slice(0, isEnd ? undefined : arrival).map(({ mnemonic }) => mnemonic);
      expect([lane, arrival >= 0 || isEnd, before.filter((name) => /^(flat|global|v_cmp|v_add)/.test(name))]).toEqual([
        lane,
        true,
        [],
      ]);
    }
  });

  test.each([true, false])('its name says so if that cannot be told: %s', async (isLost) => {
    const command = [amdHost('launch.c'), amdKernel(gpu, FILE, '-O0'), 'part', '1', `${lanes}`];
    const { gdb } = await gdbOnAmd(gpu, command, ...(isLost ? altered({ refuses: 'inferLanePc' }, 'amd') : []));
    await gdb.transcript(`(gdb) tbreak ${placeOf(FILE, 'visit')}\n(gdb) continue\n(gdb) set $lane = 4`);
    const row = /^\*.*/m.exec(await gdb.command('info threads'))[0];
    expect([row, row.includes('thread(4,0,0) (switched off, shown where its wave is)')]).toEqual([row, isLost]);
  });

  test("a watchpoint on a lane's stack stops for that lane alone", async () => {
    const { gdb } = await start('-O0');
    await gdb.transcript(`
      (gdb) tbreak ${placeOf(FILE, 'loop')} if threadIdx.x == 2
      (gdb) continue
      (gdb) watch -location turns
      (gdb) continue
      "part block(0,0,0) thread(2,0,0)" hit Hardware watchpoint 2
      New value = 1
      (gdb) continue
      New value = 2
      (gdb) delete
      (gdb) continue
      exited normally`);
  });
});

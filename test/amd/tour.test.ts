// The transcript that the mock passes, through the real amd-dbgapi on the simulated driver.
import { endOnHost, setKernelBreakpoint, TOUR_RESULT, tourOnSecondTarget, tourUnoptimized } from '../device/tour';
import { type Driver, gdbDriver, lldbDriver } from '../support/drivers';
import { placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import { MODELS } from './simulator/models';
import { amdTour, gdbOnAmd, lldbOnAmd, onEachGpu } from './support';

/** The one exception: clang gives an array in the LDS no location, so it is read through a pointer. */
function tour(driver: Driver, gpu: string) {
  const value = (expression: string, frame?: number) =>
    driver.value(expression.replace('tile[', 'tile_pointer['), frame);
  return tourUnoptimized({ ...driver, value }, true, MODELS[gpu].lanes);
}

async function wholeTour(driver: Driver, gpu: string) {
  await setKernelBreakpoint(driver);
  await tour(driver, gpu);
  await endOnHost(driver);
}

onEachGpu((gpu) => {
  test('gdb', async () => {
    const { gdb, server } = await gdbOnAmd(gpu, amdTour(gpu));
    await wholeTour(gdbDriver(gdb), gpu);
    await server.waitFor(TOUR_RESULT);
    expect(await server.exited).toBe(0);
  });

  test('lldb 22', async () => {
    const { lldb, server } = await lldbOnAmd(gpu, amdTour(gpu));
    await wholeTour(lldbDriver(lldb), gpu);
    await server.waitFor(TOUR_RESULT);
  });

  test('gdb, for what clang describes of an optimized kernel', async () => {
    const { gdb, server } = await gdbOnAmd(gpu, amdTour(gpu, '-O2'));
    await gdb.transcript(`
      (gdb) tbreak ${placeOf('tour/kernel.c', 'inlined')}
      (gdb) continue
      (gdb) backtrace
      #0 inlined
      #1 leaf
      #2 ... tour
      (gdb) print doubled
      = 14
      (gdb) tbreak ${placeOf('tour/helper.c', 'kept')}
      (gdb) continue
      (gdb) print kept = -33
      (gdb) set $lane = 3
      (gdb) up
      (gdb) print {me, first}
      = {3, 51}
      (gdb) continue
      exited normally`);
    await server.waitFor(TOUR_RESULT);
  });

  withLldb(23)('lldb 23, as a second target', async () => {
    const { lldb, server } = await lldbOnAmd(gpu, amdTour(gpu), 23, '--device-view', 'separate');
    await lldb.transcript(`(lldb) continue\n AMD ${gpu} (idle)`);
    await tourOnSecondTarget(lldb, `AMD ${gpu}`, (driver) => tour(driver, gpu));
    await server.waitFor(TOUR_RESULT);
  });
});

// The tour, on a mock that declares other ways of running waves.
import { gdbOn } from '../support/command-client';
import { gdbDriver } from '../support/drivers';
import { launchOf, lineOf, placeOf } from '../support/programs';
import { altered } from './altered';
import { TOUR_RESULT, tourCommand, wholeTour } from './tour';

test.each([{ stepsInTurns: true }, { runsTo: true }])('%j', async (alterations) => {
  const { gdb, server } = await gdbOn(tourCommand('-O0'), ...altered(alterations));
  await wholeTour(gdbDriver(gdb), '-O0');
  await server.waitFor(TOUR_RESULT);
  expect(server.output.all.includes('altered: runTo')).toBe('runsTo' in alterations);
});

test('waves that are stepped in turns end a wait for one of them', async () => {
  const { gdb } = await gdbOn(launchOf('polling', 1, 64), ...altered({ stepsInTurns: true }));
  await gdb.transcript(`
    (gdb) tbreak ${placeOf('kernels.c', 'poll')}
    (gdb) continue
    (gdb) next
    ${lineOf('kernels.c', 'polled')} (*data)[1] = 5`);
});

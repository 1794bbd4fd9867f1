// The simulated driver by itself, without a debugger.
import { UNTOUCHED_RESULT } from '../device/tour';
import { run } from '../support/child';
import { amdHost, amdLaunch, amdTour, GPUS, simulate } from './support';

test.each(GPUS)('%s computes what the mock does, and a fault fails the queue', async (gpu) => {
  expect((await run(amdTour(gpu), { env: (await simulate(gpu)).env })).output).toMatch(UNTOUCHED_RESULT);
  expect((await run(amdLaunch(gpu, 'bad_address', 2, 64), { env: (await simulate(gpu)).env })).status).toBe(1);
});

test('it refuses what the kernel refuses', async () => {
  const { env } = await simulate('gfx942');
  // The notifier that it is given must be a pipe.
  const { output } = await run(['sh', '-c', '"$0" | cat', amdHost('../amd/programs/refusals.c')], { env });
  expect(output.trim().split('\n')).toEqual([
    'not traced: EPERM',
    'not enabled: EINVAL',
    'traced: done',
    'twice: EALREADY',
    'no runtime: EPERM',
    'idle: EAGAIN',
    'gone: ESRCH',
  ]);
});

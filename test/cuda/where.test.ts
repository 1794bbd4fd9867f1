// CUDA's library serves one process, so `accel-server where` needs a reader for each rank.
import { started, where } from '../where/support';
import { standIn } from './stand-in';
import { attachesAndDetaches } from './stories';

test('the rank whose kernel spins is named, and all run to their end', async () => {
  const programs = [standIn({ pauses: true }), standIn({ effect: 'spin' }), standIn({ pauses: true, driver: 590 })];
  const jobs = [];
  for (const [rank, { command, env }] of programs.entries())
    jobs.push(await started(command, { env: { ...env, RANK: `${rank}`, WORLD_SIZE: '3' } }, /initialized|launched/));
  const { output } = await where(jobs.map(({ pid }) => pid));
  const [, odd] = output.split('\n\n');
  expect(odd).toMatch(/^rank 1 .*: 64 lanes running in /);
  expect(odd).toMatch(/nested kernels.cu:\d+\n +block \(0,0,0\) thread \(0,0,0\)-\(63,0,0\)/);
  expect(output).toMatch(/^ranks 0,2: asleep in main /m);
  expect(output).not.toContain('cannot');
  for (const job of [jobs[0], jobs[2]]) {
    job.type('');
    expect((await job.finish()).output).toContain('kernel status 0');
  }
  await attachesAndDetaches('gdb', programs[1], jobs[1]);
});

// One rank of a real MPI job faults under `accel-server run`.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gdbOnCore } from '../cores/support';
import { run, scratchDirectory } from '../support/child';
import { SERVER } from '../support/paths';
import { hostProgram, kernel, placeOf } from '../support/programs';

const env = { OMPI_ALLOW_RUN_AS_ROOT: '1', OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1' };

describe.each([
  ['openmpi', '--showme', ['--oversubscribe']],
  ['mpich', '-show', []],
])('%s', (name, show, options) => {
  test.each([
    ['device', `Device fault: bad address 0x40 .* at ${placeOf('crash.c', 'poke')}`, 'poke (place=0x40, value=140)'],
    ['host', 'Fatal signal SIGSEGV', `main (...) at ...${placeOf('faulty-rank.c', 'host')}`],
  ])('a fault on the %s', async (where, fault, frame) => {
    const flags = execFileSync(`mpicc.${name}`, [show], { encoding: 'utf8' }).trim().split(/ +/);
    const program = [
      hostProgram('faulty-rank.c', ...flags.filter((flag) => /^-[ILl]/.test(flag))),
      kernel('crash.c'),
      where,
    ];
    const cwd = scratchDirectory();
    const launch = (...prefix: string[]) =>
      run([`mpirun.${name}`, ...options, '-n', '4', ...prefix, ...program], { cwd, env });
    const [alone, watched] = [await launch(), await launch(SERVER, 'run', '--out', 'night', '--')];
    expect(alone.status).not.toBe(0);
    expect([watched.status, watched.output]).toEqual([
      alone.status,
      expect.stringMatching(`\\(rank 2, pid .*\n${fault}`),
    ]);
    const files = readdirSync(join(cwd, 'night')).sort();
    expect(files).toEqual([expect.stringMatching(/\.core$/), expect.stringMatching(/\.txt$/)]);
    await (await gdbOnCore(join(cwd, 'night', files[0]))).transcript(`(gdb) backtrace\n${frame}`);
  });
});

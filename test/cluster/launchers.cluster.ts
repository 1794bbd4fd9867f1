// The lines of docs/where.md, typed as they stand, on real launchers.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterTest } from '../support/child';
import { ROOT } from '../support/paths';
import { compile, hostProgram, kernel, placeOf } from '../support/programs';
import { expectStacksAsInGdb, ODD_LANE, reportWith, started, where } from '../where/support';
import { NODES, startCluster } from './namespaces';

const manual = readFileSync(join(ROOT, 'docs/where.md'), 'utf8');
const documented = (start: string) =>
  new RegExp(`^${start}.*?(?= +#|$)`, 'm').exec(manual)[0].replace('NAME', 'solver');
const REDUCING = new RegExp(`\\nranks 0-2,4-7: in P?MPI_Allreduce, from main ${placeOf('odd-rank.c', 'reduce')}\\n`);
const ALL_STARTED = /(is process.*?){8}/s;

const MPIS = {
  openmpi: {
    flags: '--showme',
    run: ['--oversubscribe', '-n', '8'],
    spread: '--hostfile hosts --map-by node',
    line: 'mpirun ',
  },
  mpich: { flags: '-show', run: ['-n', '8'], spread: '-f hosts', line: 'mpiexec ' },
};

function withMpi(name: string) {
  const flags = execFileSync(`mpicc.${name}`, [MPIS[name].flags], { encoding: 'utf8' }).trim().split(/ +/);
  return hostProgram('odd-rank.c', '-DWITH_MPI', ...flags.filter((flag) => /^-[ILl]/.test(flag)));
}

const pidsIn = (output: string) => Array.from(output.matchAll(/is process (\d+)/g), ([, pid]) => Number(pid));

describe.each(Object.keys(MPIS))('%s', (name) => {
  const env = { OMPI_ALLOW_RUN_AS_ROOT: '1', OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1' };
  const launch = async (command: string[], sign: RegExp) => {
    const job = await started(['nice', `mpirun.${name}`, ...command], { env }, sign);
    afterTest(() => job.process.kill('SIGTERM') && job.exited);
    return job;
  };

  test('one command names the odd one of 8 ranks, and the job runs to its end', async () => {
    const job = await launch([...MPIS[name].run, withMpi(name), kernel('odd-rank-kernel.c')], ALL_STARTED);
    const report = await reportWith([ODD_LANE, REDUCING], () => where([job.pid]));
    expect(report).toMatch(/^8 ranks on .*\n\nrank 3 /);
    for (const pid of pidsIn(job.output.all)) process.kill(pid, 'SIGUSR1');
    const { status, output } = await job.finish();
    expect([status, output.match(/has 2048/g)?.length]).toEqual([0, 8]);
  });

  test("a C++ rank's stacks are gdb's", async () => {
    const program = compile(`mpicxx.${name}`, 'halo.cc', ['-g', '-O2'], 'halo');
    const job = await launch([...MPIS[name].run.slice(0, -1), '2', program], /rank 0 is process.*\n/);
    const [pid] = pidsIn(job.output.all);
    expect(await expectStacksAsInGdb(pid)).toBeGreaterThan(8);
  });

  test('the documented line merges four nodes', async () => {
    const { cwd, on, start } = await startCluster();
    copyFileSync(withMpi(name), join(cwd, 'solver'));
    for (const command of ['mpirun', 'mpiexec'])
      writeFileSync(join(cwd, command), `#!/bin/sh\nexec ${command}.${name} "$@"\n`, { mode: 0o755 });
    const job = start(
      `exec nice mpirun ${MPIS[name].spread} ${MPIS[name].run.join(' ')} ./solver ${kernel('odd-rank-kernel.c')}`,
    );
    await job.waitFor(ALL_STARTED);
    const report = await reportWith([ODD_LANE, REDUCING], () => start(documented(MPIS[name].line)).finish(), 3);
    expect(report).toMatch(/^8 ranks on 4 nodes\n\nrank 3 \(pid \d+ on node\d\)/m);
    for (const node of NODES) on(node, 'pkill -USR1 -x solver');
    // Not for its exit: over TCP, MPICH 4.0 often hangs in MPI_Finalize, also in a job that nobody has looked at.
    await job.waitFor(/(has 2048.*?){8}/s);
  });
});

test('the documented line merges the nodes of a Slurm job, and one that is left out is named', async () => {
  const { cwd, on, start } = await startCluster();
  copyFileSync(hostProgram('odd-rank.c'), join(cwd, 'solver'));
  chmodSync(cwd, 0o755);
  for (const name of ['state', ...NODES]) mkdirSync(join(cwd, name));
  writeFileSync(join(cwd, 'key'), randomBytes(128), { mode: 0o600 });
  writeFileSync(join(cwd, 'cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  const settings = `ClusterName=test SlurmctldHost=head SlurmUser=root AuthInfo=socket=${cwd}/munge StateSaveLocation=${cwd}/state
    SlurmdSpoolDir=${cwd}/%n SlurmctldPidFile=${cwd}/head.pid SlurmdPidFile=${cwd}/%n.pid ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none MpiDefault=none MailProg=/bin/true SlurmdParameters=config_overrides`;
  const nodes = ['NodeName=node[1-4] CPUs=2', 'PartitionName=all Nodes=ALL Default=YES'];
  writeFileSync(join(cwd, 'slurm.conf'), [...settings.split(/\s+/), ...nodes, ''].join('\n'));
  const files = `--socket=${cwd}/munge --key-file=${cwd}/key --pid-file=${cwd}/munge.pid --seed-file=${cwd}/seed`;
  await start(`exec munged --foreground --force ${files}`).waitFor(/Created \d+ work/);
  const controller = start('exec slurmctld -D');
  await controller.waitFor(/Running as primary/);
  // Its helper is not ended by the death of its parent.
  afterTest(() => controller.process.kill('SIGTERM') && controller.exited);
  for (const node of NODES) await start('exec slurmd -D', node).waitFor(/slurmd started/);

  const job = start(`exec srun --nodes=4 --ntasks=8 ./solver ${kernel('odd-rank-kernel.c')}`);
  await job.waitFor(ALL_STARTED);
  const line = documented('srun ').replace('JOB', '1').replace('COUNT', '4');
  const others = new RegExp(`\\nranks 0-2,4-7: .*in main ${placeOf('odd-rank.c', 'wait')}\\n`);
  expect(await reportWith([ODD_LANE, others], () => start(line).finish(), 3)).toContain('8 ranks on 4 nodes\n');
  const { output } = await start(line.replace('--nodes 4', '--nodes 3 --exclude node4 --label')).finish();
  expect(output).toMatch(/6 ranks on 3 nodes\nNo snapshot from node4.\nNot seen: ranks 6-7 /);
  for (const node of NODES) on(node, 'pkill -USR1 -x solver');
  expect((await job.finish()).output.match(/has 256/g)).toHaveLength(8);
});

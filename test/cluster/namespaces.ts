// A cluster on one machine: each node has its own name, network and process ids, and none can reach the machine's network.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { DIST } from '../support/paths';

export const NODES = ['node1', 'node2', 'node3', 'node4'];
const HEAD = 'head';
const addressOf = (name: string) => `10.9.0.${[HEAD, ...NODES].indexOf(name) + 1}`;

export async function startCluster() {
  const cwd = scratchDirectory();
  const pids = new Map<string, number>();
  const enter = (name: string) => [
    'nsenter',
    '--target',
    `${pids.get(name)}`,
    '--net',
    '--uts',
    '--mount',
    '--pid',
    `--wd=${cwd}`,
  ];
  const on = (name: string, script: string) =>
    execFileSync('nsenter', [...enter(name).slice(1), 'sh', '-ec', script], { stdio: 'pipe' });
  writeFileSync(
    join(cwd, 'addresses'),
    ['127.0.0.1 localhost', ...[HEAD, ...NODES].map((name) => `${addressOf(name)} ${name}`), ''].join('\n'),
  );
  writeFileSync(join(cwd, 'hosts'), `${NODES.join('\n')}\n`);

  for (const name of [HEAD, ...NODES]) {
    const setUp = `hostname ${name}; mount --bind addresses /etc/hosts; mount -t tmpfs none /dev/shm; ip link set lo up; echo ready; exec sleep infinity`;
    const keeper = new Child(
      ['unshare', '--net', '--uts', '--pid', '--mount-proc', '--kill-child', 'sh', '-ec', setUp],
      { cwd },
    );
    await keeper.waitFor(/ready/);
    pids.set(name, Number.parseInt(readFileSync(`/proc/${keeper.pid}/task/${keeper.pid}/children`, 'latin1'), 10));
    if (name === HEAD) on(HEAD, 'ip link add eth0 type bridge');
    else {
      const peer = ['peer', 'name', 'eth0', 'netns', `${pids.get(name)}`];
      execFileSync('nsenter', [
        '--target',
        `${pids.get(HEAD)}`,
        '--net',
        'ip',
        'link',
        'add',
        name,
        'type',
        'veth',
        ...peer,
      ]);
      on(HEAD, `ip link set ${name} master eth0 up`);
    }
    on(name, `ip address add ${addressOf(name)}/24 dev eth0; ip link set eth0 up`);
  }

  const cases = NODES.map((name) => `${name}) exec ${enter(name).join(' ')} sh -c "$*";;`);
  const ssh = join(cwd, 'ssh');
  writeFileSync(
    ssh,
    `#!/bin/sh\nwhile [ "\${1#-}" != "$1" ]; do shift; done\nnode=$1; shift\ncase $node in\n${cases.join('\n')}\nesac\n`,
    { mode: 0o755 },
  );
  const env = {
    PATH: `${cwd}:${DIST}:${process.env.PATH}`,
    HYDRA_LAUNCHER_EXEC: ssh,
    OMPI_ALLOW_RUN_AS_ROOT: '1',
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1',
    OMPI_MCA_plm_rsh_agent: ssh,
    OMPI_MCA_plm_rsh_no_tree_spawn: '1',
    OMPI_MCA_pml: 'ob1',
    OMPI_MCA_btl: 'tcp,self',
    OMPI_MCA_mpi_yield_when_idle: '1',
    OMPI_MCA_hwloc_base_binding_policy: 'none',
    UCX_TLS: 'tcp,self',
    SLURM_CONF: join(cwd, 'slurm.conf'),
  };
  /** The head node sees the machine's processes, since its stand-in for ssh must find the other nodes. */
  const start = (script: string, name = HEAD) => {
    const command = name === HEAD ? enter(name).filter((word) => word !== '--pid' && word !== '--mount') : enter(name);
    const hosts = ['unshare', '--mount', 'sh', '-ec', 'mount --bind addresses /etc/hosts; exec bash -c "$0"'];
    return new Child([...command, ...(name === HEAD ? hosts : ['bash', '-c']), script], {
      env,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
  };
  return { cwd, on, start };
}

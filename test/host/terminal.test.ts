// The server as the leader of a terminal's session, as under `ssh -t`.
import { readlinkSync } from 'node:fs';
import { afterTest, Child } from '../support/child';
import { SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { RawClient } from '../support/raw-client';

async function detachOnTerminal(...args: string[]) {
  const terminal = new Child(['python3', '-c', 'import pty, sys; pty.spawn(sys.argv[1:])', SERVER, ...args]);
  const [, pid, port] = await terminal.waitFor(/pid = (\d+)[\s\S]*port (\d+)\s/);
  const client = await RawClient.connect(Number(port));
  await client.ask('D');
  return { terminal, client, pid: Number(pid) };
}

test('a detached program keeps the terminal, and the server stays until it ends', async () => {
  const { terminal, client, pid } = await detachOnTerminal(
    ':0',
    '/bin/sh',
    '-c',
    'trap "echo still heard; exit" USR1; echo waiting; while sleep 0.05; do :; done',
  );
  await client.close();
  await terminal.waitFor(/waiting/);
  process.kill(pid, 'SIGUSR1');
  await terminal.waitFor(/still heard/);
  expect(await terminal.exited).toBe(0);
});

test('after `monitor exit` it runs on, without the terminal', async () => {
  const { terminal, client, pid } = await detachOnTerminal('--multi', ':0', '/bin/sleep', '100');
  afterTest(() => process.kill(pid, 'SIGKILL'));
  await reachesState(pid, /S/);
  await client.monitor('exit');
  await terminal.exited;
  await reachesState(pid, /S|gone/);
  expect(readlinkSync(`/proc/${pid}/fd/1`)).toBe('/dev/null');
});

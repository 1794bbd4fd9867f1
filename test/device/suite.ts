// What every plugin has to pass, from gdb, lldb, and lldb with a second target. tour.ts and scale.ts hold the rest.
import { Child } from '../support/child';
import { type CommandClient, connectGdb, connectLldb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import type { Server } from '../support/server';
import { runControlSuite } from './run-control';
import { EXITED } from './user';

/** All that the suite needs to know of a plugin. */
export interface Rig {
  /** The size of a wave, at most 64. */
  readonly lanes: number;
  /** The command that runs one kernel of test/programs/kernels.c, as launch.c does. */
  launchOf(kernel: string, blocks: number, threads: number): string[];
  /** A fresh device: the environment of a program that uses it, and the way to start a server that can reach it. */
  prepare(): Promise<{ env?: NodeJS.ProcessEnv; serve(...args: string[]): Promise<Server> }>;
}

interface User {
  readonly client: CommandClient;
  /** gdb's way or lldb's. */
  say(gdb: string, lldb: string): Promise<string>;
  /** Each returns what the client says of the stop or the exit. */
  resume(): Promise<string>;
  interrupt(after: Promise<unknown>): Promise<string>;
  detach(): Promise<unknown>;
}

async function gdbUser(port: number, program: string): Promise<User> {
  const client = await connectGdb(port, program);
  return {
    client,
    say: (command) => client.command(command),
    resume: () => client.command('continue'),
    async interrupt(after) {
      const stop = client.command('continue');
      await after;
      client.child.process.kill('SIGINT');
      return stop;
    },
    detach: () => client.command('detach'),
  };
}

async function lldbUser(port: number, program: string, version: number): Promise<User> {
  const client = await connectLldb(port, program, version);
  await client.command('command script import test/support/both_targets.py');
  const hasTwoTargets = version > 22;
  const call = (name: string) => client.command(`script both_targets.${name}(lldb.debugger)`);
  return {
    client,
    say: (_, command) => client.command(command),
    async resume() {
      if (!hasTwoTargets) return client.command('continue');
      await call('start_all');
      await call('wait_for_all');
      return client.command('process status');
    },
    async interrupt(after) {
      await call('start_all');
      await after;
      await call('interrupt');
      return client.command('process status');
    },
    detach: () => client.transcript('(lldb) target select 0\n(lldb) detach'),
  };
}

const at = (mark: string) => placeOf('kernels.c', mark);
const CLIENTS = [
  { name: 'gdb', it: test, view: 'merged', connect: gdbUser },
  { name: 'lldb 22', it: test, view: 'merged', connect: (port, program) => lldbUser(port, program, 22) },
  {
    name: 'lldb 23, as a second target',
    it: withLldb(23),
    view: 'separate',
    connect: (port, program) => lldbUser(port, program, 23),
  },
];

export function deviceSuite(rig: Rig): void {
  runControlSuite(rig);

  describe.each(CLIENTS)('$name', ({ it, view, connect }) => {
    async function launch(kernel: string, blocks: number, threads: number) {
      const command = rig.launchOf(kernel, blocks, threads);
      const server = await (await rig.prepare()).serve('--device-view', view, ':0', ...command);
      const user = await connect(server.port, command[0]);
      if (view === 'separate') await user.client.transcript('(lldb) continue\n (idle)');
      return { server, ...user };
    }

    it('two lanes have their own locals, and share a tile', async () => {
      const { say, resume, client } = await launch('exchange', 1, 32);
      await client.command(`b ${at('after')}`);
      expect(await resume()).toContain('exchange block(0,0,0) thread(0,0,0)');
      const values = async () =>
        (await say('print {id, *mine, mine[1]}', 'frame variable id *mine mine[1]'))
          .match(/(?<=[{,=] ?)\d+/g)
          .map(Number);
      expect(await values()).toEqual([0, 100, 101]);
      await say('set $lane = 9', 'process plugin packet monitor focus thread 9');
      if (client.prompt === '(lldb)')
        expect(await resume()).toContain('Switched to exchange block(0,0,0) thread(9,0,0)');
      expect(await values()).toEqual([9, 109, 110]);
    });

    it('a watchpoint stops at the lane that writes', async () => {
      const { say, resume, client } = await launch('fill', 4, 48);
      await client.command(`b ${at('fill')}`);
      await resume();
      await say('delete', 'breakpoint delete --force');
      await say('watch -location (*data)[1 + 55]', 'watchpoint set expression -s 4 -- &(*data)[1 + 55]');
      expect(await resume()).toMatch(
        /fill block\(1,0,0\) thread\(7,0,0\)['"],? (hit Hardware|stop reason =) watchpoint/,
      );
      expect(await say('print id', 'frame variable id')).toContain('= 55');
      expect(await resume()).toMatch(EXITED);
    });

    it('a fault selects its lane, is told in words, and then goes to the runtime', async () => {
      const { resume, say, server } = await launch('bad_address', 2, 64);
      const lane = 'block(1,0,0) thread(6,0,0)';
      expect(await resume()).toContain(
        `Device fault: bad address 0x40 in kernel bad_address, ${lane}, at ${at('bad')}`,
      );
      expect(await say('print place', 'frame variable place')).toMatch(/0x0*40\b/);
      expect(await say('monitor faults', 'process plugin packet monitor faults')).toContain(`${lane}, at ${at('bad')}`);
      expect(await resume()).toContain('exited');
      await server.waitFor(/status 1/);
    });

    it('an interrupt shows a kernel that spins', async () => {
      const { interrupt, resume, say, server } = await launch('spin', 2, 32);
      expect(await interrupt(server.waitFor(/spinning/))).toMatch(/spin block.*(SIGINT|SIGSTOP)/);
      expect(await say('info threads', 'thread list')).toContain('spin block(1,0,0) thread(0,0,0)');
      server.type('');
      expect(await resume()).toMatch(EXITED);
    });

    it('a late attach reaches a breakpoint, and after a detach the job runs on', async () => {
      const command = rig.launchOf('spin', 2, 64);
      const { env, serve } = await rig.prepare();
      const job = new Child(command, { env });
      await job.waitFor(/spinning/);
      const server = await serve('--device-view', view, '--attach', ':0', String(job.pid));
      const { client, say, resume, detach } = await connect(server.port, command[0]);
      if (view === 'separate') await client.command('target select 1');
      await client.command(`b ${at('released')}`);
      job.type('');
      expect(await resume()).toMatch(/spin block\(\d,0,0\) thread\(\d+,0,0\)['"],? (hit|stop reason = breakpoint)/);
      expect(await say('monitor where', 'process plugin packet monitor where')).toContain(`spin ${at('released')}`);
      await detach();
      expect(await job.finish()).toMatchObject({ status: 0, output: expect.stringContaining('sum 256') });
    });
  });
}

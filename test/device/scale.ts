// The stories of a full device, which every plugin has to pass at the size that its device allows.
import { Child } from '../support/child';
import { type hostProgram, type kernel, placeOf } from '../support/programs';
import type { Server } from '../support/server';
import { type ClientName, connectUser, EXITED, lanesIn } from './user';

const MAX_THREADS = 256;

export interface Job {
  readonly command: string[];
  readonly env?: NodeJS.ProcessEnv;
  serve(...args: string[]): Promise<Server>;
  /** What it prints at its end if all has gone well. */
  readonly result: RegExp;
}

type User = Awaited<ReturnType<typeof connectUser>>;

export interface ScaleRig {
  /** Every lane passes `place` once, where the variable `index` is its index in the grid, or else in its block. */
  grid(): Promise<Job & { blocks: number; threads: number; place: string; index: string; isInBlock?: boolean }>;
  /** Once it has printed `ready`, every lane is resident, in `frames`, and the kernel spins until it is released. */
  spin(): Promise<
    Job & {
      blocks: number;
      threads: number;
      ready: RegExp;
      /** As `function file:line`. */
      frames: string[];
      /** Ends the loop, from a lane that is in it. */
      release(user: User): Promise<unknown>;
    }
  >;
  /** Loads many modules, and then runs `place` in the last, in one wave. */
  modules(): Promise<Job & { place: string }>;
}

/** What `monitor where` says of a grid whose lanes are all in one place. */
export function whereText(blocks: number, threads: number, frames: string[]): string {
  const lanes = `block (0,0,0)-(${blocks - 1},0,0) thread (0,0,0)-(${threads - 1},0,0)`;
  return `${[`${blocks * threads} lanes`, ...frames, lanes].join('\n  ')}\n`;
}

export function scaleSuite(rig: ScaleRig): void {
  describe.each<ClientName>(['gdb', 'lldb'])('at scale, from %s', (name) => {
    async function launch({ command, serve }: Job) {
      const server = await serve(':0', ...command);
      return { server, ...(await connectUser(name, server.port, command[0])) };
    }

    async function attachToSpin() {
      const spin = await rig.spin();
      const job = new Child(spin.command, { env: spin.env });
      await job.waitFor(spin.ready);
      const server = await spin.serve('--attach', ':0', String(job.pid));
      const user = await connectUser(name, server.port, spin.command[0]);
      const listed = async () =>
        Array.from(
          (await user.say('info threads', 'thread list')).matchAll(
            /^[* ] +(?:thread #)?(\d+)\b.* (block\S+ thread\(\S+\))/gm,
          ),
          ([, number, lane]) => ({ number, lane }),
        );
      async function pinLast() {
        const lane = `block(${spin.blocks - 1},0,0) thread(${spin.threads - 1},0,0)`;
        expect(await user.monitor(`pin block ${spin.blocks - 1} thread ${spin.threads - 1}`)).toContain(lane);
        // lldb lists it from its next stop on.
        const [first] = await listed();
        await user.say(`thread ${first.number}`, `thread select ${first.number}`);
        await user.client.command('stepi');
        const { number } = (await listed()).find((each) => each.lane === lane);
        await user.say(`thread ${number}`, `thread select ${number}`);
        return { number, lane };
      }
      async function leave() {
        await user.client.command('detach');
        job.type('');
        expect(await job.finish()).toMatchObject({ status: 0, output: expect.stringMatching(spin.result) });
      }
      return { ...spin, user, listed, pinLast, leave };
    }

    test('a condition that holds for the last lane stops there, and nowhere else', async () => {
      const grid = await rig.grid();
      const { server, client, monitor, value } = await launch(grid);
      const [block, thread] = [grid.blocks - 1, grid.threads - 1];
      const index = grid.isInBlock ? thread : block * grid.threads + thread;
      if (name === 'gdb') {
        await client.command(`break ${grid.place} if ${grid.index} == ${index} && blockIdx.x == ${block}`);
      } else {
        await client.command(`b ${grid.place}`);
        await monitor(`filter blockIdx.x == ${block} && threadIdx.x == ${thread}`);
      }
      expect(lanesIn(await client.command('continue'))).toEqual([`${block}.${thread}`]);
      expect(await value(grid.index)).toBe(String(index));
      expect(await client.command('continue')).toMatch(EXITED);
      await server.waitFor(grid.result);
    });

    test('after a late attach `where` counts every lane, and after a detach the job runs on', async () => {
      const { user, blocks, threads, frames, pinLast, release, leave } = await attachToSpin();
      expect(`\n${await user.monitor('where')}`).toContain(`\n${whereText(blocks, threads, frames)}`);
      expect(await user.monitor(`pin block ${blocks} thread 0`)).toContain('is not resident');
      await pinLast();
      await release(user);
      await leave();
    });

    test('few threads are listed, and a pinned one keeps its number through `next`', async () => {
      const { user, listed, pinLast, release, leave } = await attachToSpin();
      const pinned = await pinLast();
      expect((await listed()).length).toBeLessThanOrEqual(MAX_THREADS);
      await release(user);
      const [before] = await user.frames();
      await user.move('next');
      expect((await user.frames())[0]).not.toBe(before);
      expect(await user.threadName()).toContain(pinned.lane);
      const after = await listed();
      expect(after).toContainEqual(pinned);
      expect(after.length).toBeLessThanOrEqual(MAX_THREADS);
      await leave();
    });

    test('a breakpoint is reached in the last of many modules', async () => {
      const job = await rig.modules();
      const { server, client, frames } = await launch(job);
      await client.command(`b ${job.place}`);
      await client.monitor('every-lane off');

      expect(lanesIn(await client.command('continue'))).toEqual(['0.0']);
      expect((await frames())[0]).toContain(job.place);
      expect(await client.command('continue')).toMatch(EXITED);
      await server.waitFor(job.result);
    });
  });
}

export interface Sizes {
  readonly grid: [blocks: number, threads: number];
  readonly resident: [blocks: number, threads: number];
  readonly modules: number;
}

/** For a device that runs the programs of test/programs. */
export function rigOfPrograms(
  sizes: Sizes,
  build: { host: typeof hostProgram; kernel: typeof kernel },
  prepare: () => Promise<Pick<Job, 'env' | 'serve'>>,
): ScaleRig {
  const launchOf = async (name: string, [blocks, threads]: Sizes['grid'], sum: number) => ({
    ...(await prepare()),
    command: [build.host('launch.c'), build.kernel('kernels.c'), name, String(blocks), String(threads)],
    result: new RegExp(`status 0, sum ${sum}\\s`),
    blocks,
    threads,
  });
  const [lanes, resident] = [sizes.grid, sizes.resident].map(([blocks, threads]) => blocks * threads);
  const place = placeOf('kernels.c', 'fill');
  return {
    grid: async () => ({ ...(await launchOf('fill', sizes.grid, (lanes * (lanes - 1)) / 2)), place, index: 'id' }),
    spin: async () => ({
      ...(await launchOf('spin', sizes.resident, 2 * resident)),
      ready: /spinning/,
      frames: ['await', 'spin'].map((name) => `${name} ${placeOf('kernels.c', name)}`),
      release: ({ assign }) => assign('*flag', '-1'),
    }),
    modules: async () => ({
      ...(await prepare()),
      command: [
        build.host('modules.c'),
        build.kernel('other-kernel.c'),
        'many',
        String(sizes.modules),
        build.kernel('kernels.c'),
      ],
      result: /1 good/,
      place,
    }),
  };
}

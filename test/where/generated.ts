// A job of any size, as data.
import type { NodeSample, ProcessSample, Stack } from '../../server/report/samples';
import { SnapshotWriter } from '../../server/snapshot/format';

const stack = (...frames: string[]): Stack =>
  frames.map((text) => ({ function: text.split(' ')[0] ?? '', place: text.split(' ')[1], object: 'solver' }));

const CALLERS = ['exchange halo.cc:88', 'solver::Step step.cc:120', 'main main.cc:31'];
const IDLE = ['pool pool.cc:10', 'progress async.cc:77', 'watchdog dog.cc:5'].map((frame) =>
  stack('futex_wait', 'pthread_cond_wait', frame, 'start_thread', 'clone3'),
);

function rankOf(rank: number, isOdd: boolean): ProcessSample {
  const pid = 1000 + 100 * (rank % 64);
  const inside = [`poll_${rank % 13} ucx.c:${rank % 101}`, 'progress ch4.c:9', 'MPI_Allreduce'];
  // Some ranks are still computing, each at a line of its own.
  const computing = [`flux flux.cc:${rank % 997}`, 'solver::Step step.cc:99', 'main main.cc:31'];
  const main = isOdd
    ? ['ioctl', 'cudaDeviceSynchronize', ...CALLERS]
    : rank % 50 === 7
      ? computing
      : [...inside, ...CALLERS];
  const sizes = [14, 1, 1];
  return {
    pid,
    rank,
    name: 'solver',
    role: 'worker',
    threads: [
      { ids: [pid], state: 'running', stack: stack(...main) },
      ...IDLE.map((each, i) => ({
        ids: Array.from({ length: sizes[i] ?? 0 }, (_, n) => pid + 1 + 20 * i + n),
        state: 'asleep' as const,
        stack: each,
      })),
    ],
    lanes: isOdd
      ? [
          {
            device: 'GPU',
            count: 1,
            state: 'running',
            stack: stack('relax k.cu:63'),
            coordinates: ['block (0,0,0) thread (70,0,0)'],
          },
        ]
      : [],
    notes: [],
  };
}

export function generatedNode(index: number, ranksOnNode: number, ranks: number, odd: number): NodeSample {
  const own = Array.from({ length: ranksOnNode }, (_, i) => index * ranksOnNode + i);
  return {
    host: `gpu${String(index).padStart(4, '0')}`,
    time: '2027-01-01T03:00:00.000Z',
    ranks,
    hosts: `gpu[0000-${String(ranks / ranksOnNode - 1).padStart(4, '0')}]`,
    processes: own.map((rank) => rankOf(rank, rank === odd)),
    notes: [],
  };
}

export function snapshotText(node: NodeSample): string {
  const parts: string[] = [];
  const writer = new SnapshotWriter((text) => parts.push(text));
  writer.begin(node);
  writer.finish(node);
  writer.close();
  return parts.join('');
}

// The stored form, and merging it from whatever a launcher has made of it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { htmlReport } from '../../server/report/html';
import { LANE_STATES, THREAD_STATES } from '../../server/report/samples';
import { textReport } from '../../server/report/text';
import { expandHosts } from '../../server/report/wording';
import { SnapshotReader } from '../../server/snapshot/format';
import { Child, scratchDirectory } from '../support/child';
import { ROOT, SERVER } from '../support/paths';
import { generatedNode, snapshotText } from './generated';
import { where } from './support';

const read = (text: string) => new SnapshotReader().read(text).sort((a, b) => (a.host < b.host ? -1 : 1));
const NODES = [0, 1, 2].map((index) => generatedNode(index, 8, 24, 11));

const words = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 12 }),
  fc.constantFrom('\udc80', '<b>', '\x1b[2J', ',"end":"', ']}\n'),
);
const few = <T>(item: fc.Arbitrary<T>, minLength = 0) => fc.array(item, { minLength, maxLength: 3 });
const stack = few(fc.record({ function: words, place: words, object: words }, { requiredKeys: ['function'] }));
const anyNode = fc.record({
  host: words,
  time: words,
  notes: few(words),
  processes: few(
    fc.record({
      pid: fc.nat(9),
      name: words,
      rank: fc.option(fc.nat(9), { nil: undefined }),
      role: fc.constantFrom('worker', 'helper', 'launcher'),
      notes: few(words),
      threads: few(fc.record({ ids: few(fc.nat(9), 1), stack, state: fc.constantFrom(...THREAD_STATES) })),
      lanes: few(
        fc.record({
          device: words,
          count: fc.nat(),
          stack,
          state: fc.constantFrom(...LANE_STATES),
          coordinates: few(words),
        }),
      ),
    }),
  ),
});

test('any node comes back as it was, also after another tool has laid its JSON out anew', () => {
  fc.assert(
    fc.property(anyNode, (node) => {
      const text = snapshotText(node);
      for (const form of [text, `[0] ${text}`, JSON.stringify(JSON.parse(text), null, 2)])
        expect(read(form)).toEqual([node]);
    }),
  );
});

test('names stay text in a report and in a page', () => {
  fc.assert(
    fc.property(few(anyNode, 1), fc.boolean(), (nodes, full) => {
      expect(textReport(nodes, { full })).not.toMatch(/[^\n\P{Cc}]/u);
      expect(htmlReport(nodes, false)).not.toContain('<b>');
    }),
  );
});

test('nodes come through a launcher that prefixes their lines, and mixes them in pieces', () => {
  const texts = NODES.map(snapshotText);
  const turns = fc.array(fc.tuple(fc.nat(2), fc.integer({ min: 1100, max: 4096 })), { minLength: 1 });
  const prefixes = fc.constantFrom('', '[1,N]<stdout>:', '[N] ', 'N: ', 'gpu000N: ');
  fc.assert(
    fc.property(turns, prefixes, fc.constantFrom('\n', '\r\n'), (order, prefix, lineEnd) => {
      const rest = [...texts];
      let output = 'srun: warning: this line is not ours\n';
      for (const [node, size] of [...order, ...[0, 1, 2].map((each) => [each, Infinity])]) {
        const label = prefix.replace('N', `${node}`);
        output += rest[node]
          .slice(0, size)
          .replace(/^(?=.)/gm, label)
          .replaceAll('\n', lineEnd);
        rest[node] = rest[node].slice(size);
      }
      expect(read(output)).toEqual(NODES);
    }),
    { numRuns: 40 },
  );
});

test('a node that is cut short anywhere keeps its whole ranks, and is named', () => {
  const [text, other] = NODES.map(snapshotText);
  fc.assert(
    fc.property(fc.integer({ min: 250, max: text.length - 60 }), (length) => {
      const [cut, whole] = read(text.slice(0, length) + other);
      expect(whole).toEqual(NODES[1]);
      expect(cut.processes).toEqual(NODES[0].processes.slice(0, cut.processes.length));
      expect(textReport([cut, whole], { isMerged: true })).toContain('gpu0000: the snapshot is cut short');
    }),
    { numRuns: 40 },
  );
});

test('a damaged document is shown as far as it goes', () => {
  const text = snapshotText(NODES[1]);
  const values = fc.constantFrom('null', '-1', '[]', '{}', '"n[1-99999999999]x[1-99999]"', '99999999999');
  fc.assert(
    fc.property(fc.nat(), values, (which, value) => {
      const fields = [...text.matchAll(/(?<=":)(\d+|"[^"]*"|\[[\d,]*\])/g)];
      const { index, 0: old } = fields[which % fields.length];
      const nodes = read(text.slice(0, index) + value + text.slice(index + old.length));
      expect(textReport(nodes, { isMerged: true })).toMatch(/^\d+ (rank|process)/);
    }),
  );
});

test('a lost line ends a node there, and gives no rank the threads of another', () => {
  const lines = snapshotText(NODES[0]).split('\n');
  for (let lost = 2; lost < lines.length - 3; lost++) {
    const [{ processes, notes }] = read(lines.toSpliced(lost, 1).join('\n'));
    expect([processes, notes]).toEqual([NODES[0].processes.slice(0, processes.length), ['the snapshot is cut short']]);
  }
});

test('no line is so long that Slurm would split it, and documents may follow each other', () => {
  const node = { ...NODES[0], hosts: 'gpu[1,"\\],'.repeat(900) };
  const text = snapshotText(node);
  expect(Math.max(...text.split('\n').map(({ length }) => length))).toBeLessThan(1000);
  expect(read(`0: ${text}`)).toEqual([node]);
  const laidOut = [text, snapshotText(NODES[1])].map((each) => JSON.stringify(JSON.parse(each), null, 2));
  expect(read(laidOut.join('\n'))).toEqual([node, NODES[1]]);
});

describe('the first heading', () => {
  const frames = (...texts: string[]) =>
    texts.map((text) => ({
      function: text.split(' ')[0],
      place: text.split(' ')[1],
      object: text.split(' ')[2] ?? 'solver',
    }));
  const headingOf = (threadsOf: (rank: number) => string[][]) => {
    const processes = NODES[0].processes.map((process) => ({
      ...process,
      threads: threadsOf(process.rank).map((texts, i) => ({
        ids: [process.pid + i],
        state: 'asleep',
        stack: frames(...texts),
      })),
    }));
    return textReport([{ ...NODES[0], processes }])
      .split('\n\n')[1]
      .split('\n')[0];
  };

  test.each([[['cudaSolve a.cu:5']], [['reduce op.c:9 libmpi.so', 'MPI_Allreduce all.c:1 libmpi.so']]])(
    "is of the program's own code inside %s",
    (callers) => {
      expect(headingOf((rank) => [[rank === 2 ? 'stuck a.cu:1' : 'wait a.cu:2', ...callers, 'main a.cu:9']])).toMatch(
        /^rank 2 .* in stuck/,
      );
    },
  );

  test('is not of a sleeping thread that rank 0 alone has', () => {
    const threadsOf = (rank: number) => [
      [rank > 5 ? 'stuck a.c:1' : 'wait a.c:2'],
      ...(rank === 0 ? [['store a.c:3']] : []),
    ];
    expect(headingOf(threadsOf)).toMatch(/^ranks 6-7: /);
  });
});

test("Slurm's lists of nodes", () => {
  expect(expandHosts('gpu[08-10,12],login,r[1-2]n[1,3]')).toEqual(
    'gpu08 gpu09 gpu10 gpu12 login r1n1 r1n3 r2n1 r2n3'.split(' '),
  );
});

test('the report of a large job fits a screen, and names the odd rank first and the missing node', async () => {
  const nodes = Array.from({ length: 128 }, (_, index) => generatedNode(index, 8, 1024, 777)).toSpliced(5, 1);
  const merge = new Child([SERVER, 'where', '--merge']);
  // One node has been sampled by two tasks.
  merge.process.stdin.end([...nodes, nodes[0]].map(snapshotText).join(''));
  const { output } = await merge.finish();
  const [head, first, second, third] = output.split('\n\n');
  expect(head.split('\n')).toEqual([
    '1016 ranks on 127 nodes',
    'No snapshot from gpu0005.',
    expect.stringContaining('Not seen: ranks 40-47 '),
  ]);
  expect(first).toMatch(
    /^rank 777 \(pid \d+ on gpu0097\): block \(0,0,0\) thread \(70,0,0\) running in relax k.cu:63\n/,
  );
  expect(second).toMatch(/^ranks 7,57,.*\n +21 main threads, running, at various places inside\n +flux\n/);
  expect(third).toMatch(/^ranks 0-6,.*: in MPI_Allreduce, from exchange halo.cc:88\n/);
  expect(output.split('\n').length).toBeLessThan(50);
});

test('version 1 opens, and a later one is left out with the reason', async () => {
  const stored = join(ROOT, 'test/where/fixtures/version-1.json');
  const later = join(scratchDirectory(), 'later.json');
  writeFileSync(later, readFileSync(stored, 'utf8').replaceAll('"version":1', '"version":2').replace('node7', 'node8'));
  const { output } = await where(['--merge', later, stored]);
  expect(output).toContain('node8: the snapshot cannot be read to its end: it has version 2');
  expect(output).toMatch(
    /\nrank 3 .*thread \(70,0,0\) running in step odd-rank-kernel.c:6\n +1 lane, running, not moved\n/,
  );
  expect(output).toMatch(/\nranks 0-2,4-7: in MPI_Allreduce, from main odd-rank.c:\d+\n/);
  const again = join(scratchDirectory(), 'again.json');
  writeFileSync(again, (await where(['--merge', '--json', stored])).output);
  expect(read(readFileSync(again, 'utf8'))).toEqual(read(readFileSync(stored, 'utf8')));
});

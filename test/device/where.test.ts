import fc from 'fast-check';
import { describeRuns, extend } from '../../server/accelerator/model/boxes';
import { gdbOn } from '../support/command-client';
import { launchOf, placeOf } from '../support/programs';

function inWords(size: [number, number, number], has: (x: number, y: number, z: number) => boolean) {
  const runs = [];
  const [width, height, depth] = size;
  for (let i = 0; i < width * height * depth; i++)
    if (has(i % width, Math.floor(i / width) % height, Math.floor(i / width / height))) extend(runs, i);
  return describeRuns(runs, size);
}

test('coordinates are shown as boxes', () => {
  expect(inWords([16, 16, 2], (x) => x < 4)).toBe('(0,0,0)-(3,15,1)');
  expect(inWords([8, 4, 1], (x, y) => 8 * y + x >= 5 && 8 * y + x < 27)).toBe(
    '(5,0,0)-(7,0,0) (0,1,0)-(7,2,0) (0,3,0)-(2,3,0)',
  );
});

test('the boxes hold each member of the set once, and nothing else', () => {
  const members = fc.uniqueArray(fc.tuple(fc.nat(2), fc.nat(2), fc.nat(1)).map(String), { maxLength: 8 });
  fc.assert(
    fc.property(members, (set) => {
      const named = [];
      for (const [, from, to = from] of inWords([3, 3, 2], (...at) => set.includes(`${at}`)).matchAll(
        /\((.*?)\)(?:-\((.*?)\))?/g,
      )) {
        const [[x0, y0, z0], [x1, y1, z1]] = [from, to].map((corner) => corner.split(',').map(Number));
        for (let z = z0; z <= z1; z++)
          for (let y = y0; y <= y1; y++) for (let x = x0; x <= x1; x++) named.push(`${[x, y, z]}`);
      }
      expect(named.sort()).toEqual(set.toSorted());
    }),
  );
});

test('lanes that run, are switched off and wait at a barrier are told apart', async () => {
  const { gdb } = await gdbOn(launchOf('polling', 1, 64));
  await gdb.transcript(`
    (gdb) tbreak ${placeOf('kernels.c', 'poll')}
    (gdb) continue
    (gdb) monitor where
    lanes, switched off
    thread (1,0,0)-(31,0,0)`);
  expect(await gdb.monitor('where')).toMatch(new RegExp(`^1 lane\\n  polling ${placeOf('kernels.c', 'poll')}\\n`, 'm'));
  const { gdb: other } = await gdbOn(launchOf('exchange', 1, 64));
  await other.transcript(`
    (gdb) break ${placeOf('kernels.c', 'before')} if threadIdx.x % 32 == 0
    (gdb) continue
    (gdb) next
    (gdb) next
    thread(32,0,0)" hit
    (gdb) monitor where
    32 lanes, waiting at a barrier
    thread (0,0,0)-(31,0,0)`);
});

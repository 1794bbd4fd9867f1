// The same work through gdb against gdbserver, and through lldb against lldb-server.

import assert from 'node:assert';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type ClientName, type Script, timeScript } from './clients';
import type { LinkName } from './links';
import { onOneCore } from './one-core';
import { DIRECTORY, LIBRARIES, linkedWith, WORK } from './programs';
import { expecting, type Row } from './row';
import { GDBSERVER, LLDB_SERVER } from './servers';

/** Chooses gdb's or lldb's way to say something. */
type Say = <T>(gdb: T, lldb: T) => T;

function rows(name: string, sizes: readonly (number | undefined)[], script: (n: number, say: Say) => Script): Row[] {
  return sizes.map((size, i) => {
    const through: ClientName = i === 0 ? 'gdb' : 'lldb';
    const say: Say = (gdb, lldb) => (i === 0 ? gdb : lldb);
    return {
      name,
      through,
      size,
      peers: [say(GDBSERVER, LLDB_SERVER)],
      time: (server, n) => timeScript(through, server, script(n, say)),
    };
  });
}

const UNSIZED = [undefined, undefined];
const MIB = 1 << 20;
const DUMP = join(DIRECTORY, 'dump');
const work = (scenario: string, n: number): string[] => [WORK, scenario, String(n), DIRECTORY];
const runTo = (name: string): string[] => [`b ${name}`, 'continue'];
const repeat = (n: number, line: string): string[] => Array.from({ length: n }, () => line);
const SHORT_SCRIPT = [...runTo('visit'), 'bt', 'next', 'p watched', 'up', 'p result', 'continue', 'finish', 'step'];

/** From begin() to end(), which must get `n`. */
function toTheEnd(scenario: string, n: number, setUp: readonly string[], ...shown: (string | RegExp)[]): Script {
  return {
    command: work(scenario, n),
    before: [...runTo('begin'), 'b end', ...setUp],
    timed: ['continue'],
    check: expecting(`result=${n})`, ...shown),
  };
}

export function checkMemory(bytes: Buffer, size: number): void {
  assert.equal(bytes.length, size);
  for (let i = 0; i < size; i += 4099) assert.equal(bytes[i], (Math.imul(i, 2654435761) >>> 11) & 0xff);
}

const stepping = (n: number, say: Say): Script => ({
  command: work('loop', 1e6),
  before: runTo('loop'),
  timed: [say(`stepi ${n}`, `thread step-inst --count ${n}`)],
  after: [`p i > ${n / 20} && i < ${n / 5}`],
  check: expecting(say('= 1\n', 'true\n')),
});

const dumping = (size: number, say: Say): Script => ({
  command: work('memory', size),
  before: runTo('begin'),
  timed: [
    say(
      `dump binary memory ${DUMP} buffer buffer+${size}`,
      `memory read --force --binary --outfile ${DUMP} buffer buffer+${size}`,
    ),
  ],
  check() {
    checkMemory(readFileSync(DUMP), size);
    rmSync(DUMP);
  },
});

const OVER_SLOW_LINK: Script = {
  command: work('visits', 3),
  timed: SHORT_SCRIPT,
  link: '10 ms',
  timesConnecting: true,
  check: expecting('index=1'),
};

/** Through the one client whose peer has that transport. */
function transportRows(words: string, link: LinkName, client: ClientName): Row[] {
  return [
    ...rows(`Step over ${words}`, [200, 100], (n, say) => ({ ...stepping(n, say), link })),
    ...rows(`Dump KiB over ${words}`, [100, 4000], (n, say) => ({ ...dumping(n << 10, say), link })),
  ].filter(({ through }) => through === client);
}

const PER_STOP_ROWS: readonly Row[] = [
  ...rows('Step by instruction', [200, 100], stepping),
  ...rows('`next` over a loop', [200, 30], (n) => ({
    command: work('loop', n),
    before: [...runTo('loop'), 'next'],
    timed: ['next'],
    after: ['p sum'],
    check: expecting(` ${2 * n}\n`),
  })),
  ...rows('False conditions', [1000, 30], (n, say) =>
    toTheEnd('visits', n, [say('b visit if index < 0', 'br set -n visit -c "index < 0"')]),
  ),
  ...rows('Ignored hits', [100, 30], (n, say) => ({
    ...toTheEnd(
      'visits',
      n,
      say(['b visit', 'ignore 3 99999'], ['br set -n visit -i 99999']),
      say(`hit ${n} times`, `hit count = ${n}`),
    ),
    after: [say('info breakpoints', 'breakpoint list')],
  })),
  ...rows('Hardware watchpoint hits', [100, 20], (n, say) => ({
    ...toTheEnd(
      'visits',
      n,
      say(['watch watched', 'ignore 3 99999'], ['watchpoint set variable watched', 'watchpoint ignore -i 99999 1']),
      say(`hit ${n} times`, `hit_count = ${n}`),
    ),
    after: [say('info breakpoints', 'watchpoint list -v')],
  })),
  ...rows('Software watchpoint hits', [20], (n) => ({
    ...toTheEnd('visits', n, ['set can-use-hw-watchpoints 0', 'watch watched', 'ignore 3 99999'], `hit ${n} times`),
    after: ['info breakpoints'],
  })),
  ...rows('5 continues among threads', [100, 100], (n) => ({
    command: work('resting', n),
    before: runTo('visit'),
    timed: repeat(5, 'continue'),
    check: expecting('index=5'),
  })),
  ...rows('Create and join threads', [200, 200], (n) => toTheEnd('churn', n, [])),
  ...rows('Pass signals', [1000, 1000], (n, say) =>
    toTheEnd('signals', n, [
      say('handle SIGUSR1 nostop noprint pass', 'process handle SIGUSR1 -s false -n false -p true'),
    ]),
  ),
];

export const HOST_ROWS: readonly Row[] = [
  ...rows('Whole: run to main, exit', UNSIZED, () => ({
    command: work('visits', 1),
    before: [...runTo('main'), 'continue'],
    check: expecting(/exited (normally|with status = 0)/),
  })),
  ...rows('Whole: a short script', UNSIZED, () => ({
    command: work('visits', 3),
    before: SHORT_SCRIPT,
    check: expecting('index=1'),
  })),
  ...rows('The same over TCP', [undefined], () => ({
    command: work('visits', 3),
    before: SHORT_SCRIPT,
    link: 'tcp',
    check: expecting('index=1'),
  })),
  ...rows('The same over a 10 ms link', UNSIZED, () => OVER_SLOW_LINK),
  ...rows('The packets of that', UNSIZED, () => ({ ...OVER_SLOW_LINK, countsPackets: true })).map((row) => ({
    ...row,
    unit: 'packets',
  })),
  ...rows('Whole: linked libraries', [LIBRARIES / 10, LIBRARIES / 10], (n, say) => ({
    command: [linkedWith(n), 'visits', '1'],
    before: [...runTo('main'), say('info sharedlibrary', 'image list')],
    check: expecting(`libpart${n - 1}.so`),
  })),
  ...rows('`dlopen` libraries', [8, 8], (n) => toTheEnd('dlopen', n, [])),
  ...PER_STOP_ROWS,
  ...PER_STOP_ROWS.map(onOneCore),
  ...rows('Dump MiB', [4, 4], (n, say) => dumping(n * MIB, say)),
  ...rows('Start threads, backtrace all', [100, 100], (n, say) => ({
    command: work('start', n),
    before: [...runTo('begin'), 'b end'],
    timed: ['continue', say('thread apply all bt', 'bt all')],
    check: (output) => assert.equal(output.match(/(in |`)rest ?\(/g)?.length, n),
  })),
  ...rows('List threads', [500, 500], (n, say) => ({
    command: work('resting', n),
    before: runTo('visit'),
    timed: [say('info threads', 'thread list')],
    check: (output) => assert(Number(output.match(/^[ *] +(\d+ +Thread |thread #)/gm)?.length) > n),
  })),
  ...transportRows('a Unix socket', 'unix', 'lldb'),
  ...transportRows('stdio', 'stdio', 'gdb'),
  ...transportRows('a pseudo-terminal', 'serial', 'gdb'),
];

// What a server takes while nothing happens.
import assert from 'node:assert';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { type ClientName, timeScript } from './clients';
import { runTo, withServer } from './packet-client';
import { WORK } from './programs';
import { expecting, type Row } from './row';
import { GDBSERVER, LLDB_SERVER } from './servers';

const SETTLE_MS = 300;
const WATCH_MS = 1000;

/** Python that prints the status of the program's parent, which is the server. */
const serverStatus = (pid: string): string =>
  `print(open('/proc/%s/status' % open('/proc/%d/stat' % ${pid}).read().split()[3]).read())`;

function cpuMilliseconds(pid: number): number {
  const times = readdirSync(`/proc/${pid}/task`).map((tid) =>
    readFileSync(`/proc/${pid}/task/${tid}/schedstat`, 'utf8'),
  );
  return times.reduce((sum, line) => sum + Number.parseInt(line, 10), 0) / 1e6;
}

function idleRow(name: string, isRunning: boolean): Row {
  const time: Row['time'] = (server) =>
    withServer(server, [WORK, 'asleep', '1000'], async (ask, pid) => {
      await runTo(ask, 'begin');
      let hasStopped = false;
      if (isRunning) void ask('vCont;c').then(() => (hasStopped = true));
      await setTimeout(SETTLE_MS);
      const before = cpuMilliseconds(pid);
      await setTimeout(WATCH_MS);
      assert(!hasStopped);
      return Math.round(10 * (cpuMilliseconds(pid) - before)) / 10;
    });
  return { name, time, through: 'packets', peers: [GDBSERVER, LLDB_SERVER] };
}

/** The client reads the server's peak while it is still connected. */
function memoryRow(through: ClientName): Row {
  const time: Row['time'] = async (server) => {
    let kilobytes = Number.NaN;
    await timeScript(through, server, {
      command: [WORK, 'resting', '1000'],
      before: ['b visit', 'continue'],
      timed: [...Array.from({ length: 5 }, () => 'continue'), through === 'gdb' ? 'thread apply all bt' : 'bt all'],
      after: [
        through === 'gdb'
          ? `python ${serverStatus('gdb.selected_inferior().pid')}`
          : `script ${serverStatus('lldb.process.id')}`,
      ],
      check(output) {
        expecting('index=5')(output);
        kilobytes = Number(/^VmHWM:\s*(\d+)/m.exec(output)?.[1]);
      },
    });
    return (kilobytes * 1024) / 1e6;
  };
  const peers = [through === 'gdb' ? GDBSERVER : LLDB_SERVER];
  return { name: 'Peak memory, with backtraces of 1,000 threads', unit: 'MB', through, time, peers };
}

export const REST_ROWS: readonly Row[] = [
  idleRow('CPU in 1 s with 1,000 threads stopped', false),
  idleRow('CPU in 1 s with 1,000 threads asleep', true),
  memoryRow('gdb'),
  memoryRow('lldb'),
];

// The words of monitor commands.
import type { Dim3 } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import type { DeviceRun } from '../device/device-run';
import type { Lane } from '../device/lane';
import { LaneThread } from '../facade/lane-thread';

export function complaint(message: string): TargetError {
  return new TargetError('refused', message);
}

export function parseNumber(word: string | undefined, what: string): bigint {
  if (word === undefined || !/^(0x[0-9a-f]{1,16}|\d{1,19})$/i.test(word))
    throw complaint(`${what} must be a number, such as 16 or 0x10`);
  return BigInt(word);
}

export function parseSwitch([word, extra]: readonly string[]): boolean {
  if ((word !== 'on' && word !== 'off') || extra) throw complaint('say "on" or "off"');
  return word === 'on';
}

function parseIndex(word: string): Dim3 {
  const parts = word.replace(/^\((.*)\)$/, '$1').split(',');
  if (parts.length > 3) throw complaint('coordinates are X[,Y[,Z]]');
  const [x = 0, y = 0, z = 0] = parts.map((part) => Number(parseNumber(part, 'a coordinate')));
  return [x, y, z];
}

export interface Chosen {
  readonly run: DeviceRun;
  /** Undefined while the device has no waves. */
  readonly lane?: Lane;
}

/** The selected thread's lane, or else the one in focus. */
export function currentLane(runs: readonly DeviceRun[], from: Viewpoint): Chosen {
  const selected = from.thread instanceof LaneThread && !from.thread.remains ? from.thread.lane : undefined;
  const own = runs.filter(({ threads }) => threads.pid === from.pid);
  const run =
    runs.find(({ state }) => state === selected?.state) ??
    own.find(({ state }) => state.waves().length > 0) ??
    own[0] ??
    runs[0];
  if (!run) throw complaint('the program has no device yet');
  const threads = run.threads.list().filter(({ remains }) => !remains);
  return { run, lane: selected ?? (threads.find((thread) => thread === run.threads.focus) ?? threads[0])?.lane };
}

/** `[device N] [block B] [thread T]`. What is left out is as in the current lane. */
export function namedLane(runs: readonly DeviceRun[], from: Viewpoint, words: readonly string[]): Chosen {
  const given = new Map<string, string>();
  for (let i = 0; i < words.length; i += 2) {
    const [key = '', value] = [words[i], words[i + 1]];
    if (!['device', 'block', 'thread'].includes(key) || !value)
      throw complaint('name a lane as: block X[,Y[,Z]] thread X[,Y[,Z]]');
    given.set(key, value);
  }
  const [device, block, thread] = [given.get('device'), given.get('block'), given.get('thread')];
  const candidates =
    device === undefined ? runs : runs.filter((_, i) => BigInt(i) === parseNumber(device, 'the device'));
  if (candidates.length < Math.min(runs.length, 1)) throw complaint(`there is no device ${device}`);
  const { run, lane } = currentLane(candidates, device === undefined ? from : { pid: from.pid });
  if (!block && !thread) return { run, lane };
  const index = (word: string | undefined, current: Dim3 = [0, 0, 0]): Dim3 => (word ? parseIndex(word) : current);
  return {
    run,
    lane: run.state.findLane(
      index(block, lane?.wave.blockIndex),
      index(thread, lane?.threadIndex),
      lane?.wave.launch.id,
    ),
  };
}

export function needLane({ lane }: Chosen): Lane {
  if (!lane) throw complaint('no kernel is running');
  return lane;
}

// The words of monitor commands.
import type { Dim3 } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import { LaneThread } from '../facade/lane-thread';
import type { ShownDevice } from '../facade/shown-device';
import type { Lane } from '../model/lane';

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
  readonly shown: ShownDevice;
  /** Undefined while the device has no waves. */
  readonly lane?: Lane;
}

/** The selected thread's lane, or else the one in focus. */
export function currentLane(devices: readonly ShownDevice[], from: Viewpoint): Chosen {
  const selected = from.thread instanceof LaneThread && !from.thread.hasEnded ? from.thread.lane : undefined;
  const own = devices.filter(({ threads }) => threads.pid === from.pid);
  const shown =
    devices.find(({ model }) => model === selected?.model) ??
    own.find(({ model }) => model.waves().length > 0) ??
    own[0] ??
    devices[0];
  if (!shown) throw complaint('the program has no device yet');
  const threads = shown.threads.list().filter(({ hasEnded }) => !hasEnded);
  return { shown, lane: selected ?? (threads.find((thread) => thread === shown.threads.focus) ?? threads[0])?.lane };
}

/** `[device N] [block B] [thread T]`. What is left out is as in the current lane. */
export function namedLane(devices: readonly ShownDevice[], from: Viewpoint, words: readonly string[]): Chosen {
  const given = new Map<string, string>();
  for (let i = 0; i < words.length; i += 2) {
    const [key = '', value] = [words[i], words[i + 1]];
    if (!['device', 'block', 'thread'].includes(key) || !value)
      throw complaint('name a lane as: block X[,Y[,Z]] thread X[,Y[,Z]]');
    given.set(key, value);
  }
  const [device, block, thread] = [given.get('device'), given.get('block'), given.get('thread')];
  const candidates =
    device === undefined ? devices : devices.filter((_, i) => BigInt(i) === parseNumber(device, 'the device'));
  if (candidates.length < Math.min(devices.length, 1)) throw complaint(`there is no device ${device}`);
  const { shown, lane } = currentLane(candidates, device === undefined ? from : { pid: from.pid });
  if (!block && !thread) return { shown, lane };
  const index = (word: string | undefined, current: Dim3 = [0, 0, 0]): Dim3 => (word ? parseIndex(word) : current);
  return {
    shown,
    lane: shown.model.findLane(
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

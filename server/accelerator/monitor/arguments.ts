// The words of monitor commands.
import type { Dim3 } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import { LaneThread } from '../facade/lane-thread';
import type { ShownDevice } from '../facade/shown-device';
import { MAX_LANES } from '../model/coordinates';
import type { Lane } from '../model/lane';

export function complaint(message: string): TargetError {
  return new TargetError('refused', message);
}

export function parseNumber(word: string | undefined, what: string): bigint {
  if (word === undefined || !/^(0x[0-9a-f]{1,16}|\d{1,19})$/i.test(word))
    throw complaint(`${what} must be a number, such as 16 or 0x10`);
  return BigInt(word);
}

export function parseJson(words: readonly string[]): Record<string, unknown> {
  try {
    const value = JSON.parse(words.join(' '));
    if (value?.constructor === Object) return value;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  throw complaint('this command takes a JSON object');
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

/** What the user has selected in the client. lldb does not tell the server its thread, and no client its frame. */
export interface Selection {
  readonly thread?: number;
  /** How many frames the client shows above the selected one. Those below it may be hidden inlined calls. */
  readonly callers?: number;
}

export function viewpointOf(devices: readonly ShownDevice[], from: Viewpoint, { thread: tid }: Selection): Viewpoint {
  if (tid === undefined) return from;
  return { pid: from.pid, thread: devices.map(({ threads }) => threads.find(tid)).find(Boolean) };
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

/** `[device N] [block B] [thread T]`, or the number of a lane in the current wave. What is left out is as in the current lane. */
export function namedLane(devices: readonly ShownDevice[], from: Viewpoint, words: readonly string[]): Chosen {
  if (words.length === 1 && /^\d/.test(words[0] as string)) {
    const { shown, lane: current } = currentLane(devices, from);
    const index = Number(parseNumber(words[0], 'the lane'));
    const lane =
      index < MAX_LANES && shown.model.lane({ wave: needLane({ shown, lane: current }).wave.id, lane: index });
    if (!lane) throw complaint(`the wave has no lane ${index}; name others as: block X[,Y[,Z]] thread X[,Y[,Z]]`);
    return { shown, lane };
  }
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

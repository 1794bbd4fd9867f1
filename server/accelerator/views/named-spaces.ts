// lldb's address spaces. The server numbers them from 1, by name, across the plugins.
import type { LaneId, Plugin, SpaceAddress } from '../../../plugins/api';
import type { AddressSpaces } from '../../target/accelerators';
import { hexAddress, TargetError } from '../../target/errors';
import type { Thread } from '../../target/target';
import type { DeviceRun } from '../device/device-run';
import type { DeviceState } from '../device/device-state';
import { LaneThread } from '../facade/lane-thread';

function hasMemory(state: DeviceState, at: SpaceAddress): boolean {
  try {
    return state.device.readMemory(at, 1).length > 0;
  } catch (error) {
    if (error instanceof TargetError) return false;
    throw error;
  }
}

/** Without a lane, only the address can say whose memory is meant. A guess would show another device's bytes. */
function ownerOf(at: SpaceAddress, runs: readonly DeviceRun[]): DeviceState {
  const states = runs
    .map(({ state }) => state)
    .filter(({ spaces }) => spaces.list.some(({ name }) => name === at.space));
  if (states.length === 0) throw new TargetError('refused', `no device has ${at.space} memory yet`);
  const candidates = states.filter(({ spaces }) => spaces.named(at.space).scope === 'device');
  if (!candidates[0]) throw new TargetError('no-thread', `${at.space} memory belongs to a device thread; name one`);
  const owners = candidates.length > 1 ? candidates.filter((state) => hasMemory(state, at)) : candidates;
  // The GPUs of one vendor share their process's addresses.
  const kinds = new Set(
    runs
      .filter(({ state }) => owners.includes(state))
      .map(({ state, threads }) => `${state.plugin.name} ${threads.pid}`),
  );
  if (kinds.size < 2) return owners[0] ?? candidates[0];
  throw new TargetError(
    'no-thread',
    `several devices have ${at.space} memory at ${hexAddress(at.address)}; name a thread of one`,
  );
}

export function namedSpaces(plugins: readonly Plugin[], runs: () => readonly DeviceRun[]): AddressSpaces {
  const all = plugins.flatMap(({ spaces }) => spaces);
  const names = [...new Set(all.map(({ name }) => name))];

  const locate = (
    id: number,
    thread: Thread | undefined,
    address: bigint,
  ): { state: DeviceState; at: SpaceAddress; lane?: LaneId } => {
    const name = names[id - 1];
    if (!name) throw new TargetError('refused', `there is no address space ${id}`);
    const lane = thread instanceof LaneThread ? thread.lane : undefined;
    const inProcess = (): DeviceRun[] => runs().filter(({ threads }) => !thread || threads.pid === thread.pid);
    const state = lane?.state ?? ownerOf({ space: name, address }, inProcess());
    return { state, at: state.spaces.inSpace(state.spaces.named(name), address), lane: lane?.id };
  };

  return {
    list: () =>
      names.map((name, i) => ({
        id: i + 1,
        name,
        needsThread: all.some((space) => space.name === name && space.scope !== 'device'),
      })),
    read(id, thread, address, length) {
      const { state, at, lane } = locate(id, thread, address);
      return state.device.readMemory(at, length, lane);
    },
    write(id, thread, address, bytes) {
      const { state, at, lane } = locate(id, thread, address);
      state.device.writeMemory(at, bytes, lane);
      state.forgetFrames();
    },
  };
}

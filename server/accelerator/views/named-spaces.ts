// lldb's address spaces. The server numbers them from 1, by name, across the plugins.
import type { AddressSpace, LaneId, Plugin, SpaceAddress } from '../../../plugins/api';
import type { AddressSpaces } from '../../target/accelerators';
import { TargetError } from '../../target/errors';
import type { Thread } from '../../target/target';
import type { DeviceState } from '../device/device-state';
import { LaneThread } from '../facade/lane-thread';

export function namedSpaces(plugins: readonly Plugin[], devices: () => readonly DeviceState[]): AddressSpaces {
  const spaces: AddressSpace[] = [
    ...new Map(plugins.flatMap((plugin) => plugin.spaces.map((space) => [space.name, space]))).values(),
  ];

  const locate = (
    id: number,
    thread: Thread | undefined,
    address: bigint,
  ): { state: DeviceState; at: SpaceAddress; lane?: LaneId } => {
    const name = spaces[id - 1]?.name;
    if (!name) throw new TargetError('refused', `there is no address space ${id}`);
    const lane = thread instanceof LaneThread ? thread.lane : undefined;
    const state = lane?.state ?? devices().find((device) => device.spaces.list.some((space) => space.name === name));
    if (!state) throw new TargetError('refused', `no device has ${name} memory yet`);
    const space = state.spaces.named(name);
    if (!lane && space.scope !== 'device')
      throw new TargetError('no-thread', `${name} memory belongs to a device thread; name one`);
    return { state, at: state.spaces.inSpace(space, address), lane: lane?.id };
  };

  return {
    list: () => spaces.map(({ name, scope }, i) => ({ id: i + 1, name, needsThread: scope !== 'device' })),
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

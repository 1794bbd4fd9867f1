// lldb's address spaces. The server numbers them from 1, by name, across the plugins.
import type { LaneId, Plugin, SpaceAddress } from '../../../plugins/api';
import type { AddressSpaces } from '../../target/accelerators';
import { hexAddress, TargetError } from '../../target/errors';
import type { Thread } from '../../target/target';
import { LaneThread } from '../facade/lane-thread';
import { inSpace } from '../facade/lane-windows';
import type { ShownDevice } from '../facade/shown-device';
import type { DeviceModel } from '../model/device-model';

function hasMemory(model: DeviceModel, at: SpaceAddress): boolean {
  try {
    return model.device.readMemory(at, 1).length > 0;
  } catch (error) {
    if (error instanceof TargetError) return false;
    throw error;
  }
}

/** Without a lane, only the address can say whose memory is meant. A guess would show another device's bytes. */
function ownerOf(at: SpaceAddress, devices: readonly ShownDevice[]): DeviceModel {
  const states = devices
    .map(({ model }) => model)
    .filter(({ spaces }) => spaces.list.some(({ name }) => name === at.space));
  if (states.length === 0) throw new TargetError('refused', `no device has ${at.space} memory yet`);
  const candidates = states.filter(({ spaces }) => spaces.named(at.space).scope === 'device');
  if (!candidates[0]) throw new TargetError('no-thread', `${at.space} memory belongs to a device thread; name one`);
  const owners = candidates.length > 1 ? candidates.filter((model) => hasMemory(model, at)) : candidates;
  // The GPUs of one vendor share their process's addresses.
  const kinds = new Set(
    devices
      .filter(({ model }) => owners.includes(model))
      .map(({ model, threads }) => `${model.plugin.name} ${threads.pid}`),
  );
  if (kinds.size < 2) return owners[0] ?? candidates[0];
  throw new TargetError(
    'no-thread',
    `several devices have ${at.space} memory at ${hexAddress(at.address)}; name a thread of one`,
  );
}

export function namedSpaces(plugins: readonly Plugin[], devices: () => readonly ShownDevice[]): AddressSpaces {
  const all = plugins.flatMap(({ spaces }) => spaces);
  const names = [...new Set(all.map(({ name }) => name))];

  const locate = (
    id: number,
    thread: Thread | undefined,
    address: bigint,
  ): { model: DeviceModel; at: SpaceAddress; lane?: LaneId } => {
    const name = names[id - 1];
    if (!name) throw new TargetError('refused', `there is no address space ${id}`);
    const lane = thread instanceof LaneThread ? thread.lane : undefined;
    const inProcess = (): ShownDevice[] => devices().filter(({ threads }) => !thread || threads.pid === thread.pid);
    const model = lane?.model ?? ownerOf({ space: name, address }, inProcess());
    return { model, at: inSpace(model.spaces.list, model.spaces.named(name), address), lane: lane?.id };
  };

  return {
    list: () =>
      names.map((name, i) => ({
        id: i + 1,
        name,
        needsThread: all.some((space) => space.name === name && space.scope !== 'device'),
      })),
    read(id, thread, address, length) {
      const { model, at, lane } = locate(id, thread, address);
      return model.device.readMemory(at, length, lane);
    },
    write(id, thread, address, bytes) {
      const { model, at, lane } = locate(id, thread, address);
      model.device.writeMemory(at, bytes, lane);
      model.forgetFrames();
    },
  };
}

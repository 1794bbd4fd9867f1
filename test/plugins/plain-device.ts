// The mock plugin as other vendors' would be: with no call stack from the device, and with locations that need refining.
import { OP } from '../../debuginfo/dwarf/constants';
import { inherited, operation } from '../../debuginfo/dwarf/model';
import { plugin as mock } from '../../plugins/mock/plugin';

const NAME = 0x03;
const LOCAL_SPACE = 5n;

function plain(device) {
  const conventions = {
    ...device.conventions,
    spaceName: (space) => (space === LOCAL_SPACE ? 'local' : undefined),
    // `number` goes the way of AMD's variables: an offset in a space that xderef names.
    refineLocations: (locations, variable) =>
      inherited(variable, NAME, 'string') !== 'number'
        ? locations
        : locations.map((entry) => {
            const asOffset = [operation(OP.constu, 0xffff), operation(OP.and)];
            const inSpace = [operation(OP.lit0 + Number(LOCAL_SPACE)), operation(OP.swap), operation(OP.xderef)];
            return { ...entry, expression: [...entry.expression, ...asOffset, ...inSpace] };
          }),
  };
  device.execution.setWatches = (watches) => {
    if (watches.length > 0) throw new Error('it has no free slot');
  };
  return Object.assign(device, { callStack: undefined, conventions });
}

export const plugin = {
  ...mock,
  name: 'plain',
  start: (host) =>
    mock.start(Object.create(host, { offerDevice: { value: (device) => host.offerDevice(plain(device)) } })),
};

// A second vendor's device, which is idle, and whose global memory has the same byte at every address.
const device = {
  name: 'Twin',
  conventions: { instructionAlignment: 4, stackPointer: 0 },
  modules: () => [],
  launches: () => [],
  waves: () => [],
  wave: () => undefined,
  resolvePointer: () => undefined,
  readMemory: (_, length) => Buffer.alloc(length, 0xee),
};
for (const name of ['lanePc', 'readRegister', 'writeRegister', 'writeMemory', 'makePointer']) {
  device[name] = () => {
    throw new Error('the twin only reads memory');
  };
}

exports.plugin = {
  apiVersion: 1,
  name: 'twin',
  runtimeLibrary: 'libtwin.so',
  registers: [],
  spaces: [{ name: 'global', scope: 'device' }],
  start(host) {
    host.offerDevice(device);
    return { stop() {} };
  },
};

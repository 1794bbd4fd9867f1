import { API_VERSION, type HostProgram, type Plugin, type PluginInstance } from '../api';
import { MockDevice } from './device';
import { REGISTERS, SPACES } from './riscv';

const RUNTIME = 'libmockaccel.so';
const ENDPOINT = 'ma_debug_endpoint';
const ENDPOINT_SIZE = 64;

function start(host: HostProgram): PluginInstance {
  let device: MockDevice | undefined;
  const attach = (endpointAddress: bigint | undefined): void => {
    if (device || endpointAddress === undefined) return;
    const [endpoint] = host.readMemory(endpointAddress, ENDPOINT_SIZE).toString('latin1').split('\0');
    if (!endpoint) return;
    device = new MockDevice(endpoint, () => host.wake());
    host.offerDevice(device);
  };

  // A program that we attach to late may have its device already.
  attach(host.findSymbol(ENDPOINT, RUNTIME));
  if (!device) {
    host.addBreakpoint({
      location: { function: 'ma_debug_device_started', library: RUNTIME },
      symbols: [ENDPOINT],
      offersDevice: true,
      hit: (symbols) => attach(symbols.get(ENDPOINT)),
    });
  }
  return { stop: () => device?.close() };
}

export const plugin: Plugin = {
  apiVersion: API_VERSION,
  name: 'mock',
  runtimeLibrary: RUNTIME,
  registers: REGISTERS,
  spaces: SPACES,
  start,
};

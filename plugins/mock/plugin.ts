import { API_VERSION, type ApiFailure, type HostProgram, type Plugin, type PluginInstance } from '../api';
import { MockDevice } from './device';
import { disassemble } from './disassembler';
import { CONVENTIONS, REGISTERS, SPACES } from './riscv';

const RUNTIME = 'libmockaccel.so';
const ENDPOINTS = 'ma_debug_endpoints';
const ENDPOINT_SIZE = 64;
const DEVICES = 4;

/** Of `ma_api_error`. */
const API_ERROR = { symbol: 'ma_debug_api_error', error: 32, size: 32 + 576 };

function watchApiErrors(host: HostProgram, report: (failure: ApiFailure) => void): () => void {
  return host.addBreakpoint({
    location: { function: API_ERROR.symbol, library: RUNTIME },
    symbols: [],
    offersDevice: false,
    hit(_, thread) {
      if (!thread) return;
      const bytes = host.readMemory(thread.register('rdi'), API_ERROR.size);
      const text = (at: number): string => bytes.toString('utf8', at, bytes.indexOf(0, at));
      report({ call: text(0), error: text(API_ERROR.error) });
    },
  });
}

function start(host: HostProgram): PluginInstance {
  const devices = new Map<number, MockDevice>();
  const attach = (table: bigint | undefined): void => {
    const bytes = table === undefined ? Buffer.alloc(0) : host.readMemory(table, DEVICES * ENDPOINT_SIZE);
    for (let number = 0; number < DEVICES; number++) {
      const [endpoint] = bytes.toString('latin1', number * ENDPOINT_SIZE).split('\0');
      if (!endpoint || devices.has(number)) continue;
      const device = new MockDevice(`Mock accelerator${number > 0 ? ` ${number}` : ''}`, endpoint, () => host.wake());
      devices.set(number, device);
      host.offerDevice(device);
    }
  };
  const stop = (): void => {
    for (const device of devices.values()) device.close();
  };

  try {
    // A program that we attach to late may have devices already.
    attach(host.findSymbol(ENDPOINTS, RUNTIME));
  } catch (error) {
    stop();
    throw error;
  }
  host.addBreakpoint({
    location: { function: 'ma_debug_device_started', library: RUNTIME },
    symbols: [ENDPOINTS],
    offersDevice: true,
    hit: (symbols) => attach(symbols.get(ENDPOINTS)),
  });
  return { stop, watchApiErrors: (report) => watchApiErrors(host, report) };
}

export const plugin: Plugin = {
  apiVersion: API_VERSION,
  name: 'mock',
  runtimeLibrary: RUNTIME,
  registers: REGISTERS,
  spaces: SPACES,
  start,
  restore: (modules) => ({ modules, conventions: CONVENTIONS, disassemble }),
};

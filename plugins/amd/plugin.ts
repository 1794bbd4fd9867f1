import { accessSync, constants } from 'node:fs';
import {
  API_VERSION,
  type ApiFailure,
  type DeviceRegister,
  type Diagnosis,
  type HostProgram,
  type Plugin,
  type PluginInstance,
} from '../api';
import { registeredVariable } from '../common/registration';
import { ApiErrorWatch } from './api-errors';
import { completeUnits, pointerToManaged } from './complete-units';
import { openCore } from './core-file';
import { openDbgapi } from './dbgapi';
import { LiveSession } from './live-session';
import { readBundles } from './offload-bundle';
import { listRegisters, SPACES } from './registers';
import { restore } from './saved';

const RUNTIME = 'libhsa-runtime64.so';
/** Every use of a GPU starts with it, so the library need not be loaded before. */
const RUNTIME_START = 'hsa_init';
const HIP = 'libamdhip64.so';
/** Every file that has kernels calls it as it is loaded. */
const HIP_REGISTRATION = '__hipRegisterFatBinary';
const DRIVER = '/dev/kfd';

function start(host: HostProgram): PluginInstance {
  let session: LiveSession | undefined;
  const attach = (): void => {
    if (session) return;
    session = new LiveSession(host);
    session.offerDevice();
  };
  host.addBreakpoint({
    location: { function: RUNTIME_START, library: RUNTIME },
    symbols: [],
    offersDevice: true,
    hit: attach,
  });
  try {
    // A program that we attach to late may be past it.
    if (host.findSymbol(RUNTIME_START, RUNTIME) !== undefined) attach();
  } catch (error) {
    session?.stop('failed');
    throw error;
  }
  return {
    stop: (cause) => session?.stop(cause),
    watchApiErrors: (report, stops) => watchApiErrors(host, report, stops),
  };
}

function watchApiErrors(host: HostProgram, report: (failure: ApiFailure) => void, stops: boolean): () => void {
  let watch: ApiErrorWatch | undefined;
  const extend = (): void => {
    watch ??= new ApiErrorWatch(host, HIP, report, stops);
    watch.extend();
  };
  const location = { function: HIP_REGISTRATION, library: HIP };
  const remove = host.addBreakpoint({ location, symbols: [], offersDevice: false, hit: extend });
  if (host.findSymbol(HIP_REGISTRATION, HIP) !== undefined) extend();
  return () => {
    remove();
    watch?.stop();
  };
}

function diagnose(): Diagnosis {
  let version: string;
  try {
    ({ version } = openDbgapi());
  } catch (error) {
    return { works: false, detail: (error as Error).message };
  }
  try {
    accessSync(DRIVER, constants.R_OK | constants.W_OK);
    return { works: true, detail: `amd-dbgapi ${version} and ${DRIVER}` };
  } catch {
    const advice = 'Live programs need the amdgpu driver, and a user in the render group';
    return { works: false, detail: `amd-dbgapi ${version} is there, but ${DRIVER} cannot be opened. ${advice}` };
  }
}

let registers: readonly DeviceRegister[] | undefined;

export const plugin: Plugin = {
  apiVersion: API_VERSION,
  name: 'amd',
  runtimeLibrary: RUNTIME,
  // A HIP program needs the runtime only through this.
  runtimeSigns: { libraries: [HIP], symbols: [] },
  embedded: {
    section: '.hip_fatbin',
    *modules(section) {
      for (const [first] of readBundles(section)) if (first) yield first;
    },
    completeUnits: (units) => completeUnits(units),
    launchStubs: (functions) => functions.filter(({ name }) => name.includes('__device_stub__')),
    registrars: /^__hip_(register_globals|module_ctor)/,
    registrarData: /^(__hip_(gpubin_handle|fatbin|cuid_)|__dso_handle$|\.L)/,
    registeredBy(call, textAt) {
      // As for `__hipRegisterManagedVar`.
      const [, pointer, placeholder, name, size, alignment] = call;
      const isManaged = placeholder !== name && alignment && (alignment & (alignment - 1n)) === 0n;
      if (!isManaged || !pointer || !placeholder || !name || !size) return registeredVariable(call, textAt);
      return [
        { name: textAt(name), value: pointer, size: 8 },
        { name: `${textAt(name)}.managed`, value: placeholder, size: Number(size) },
      ];
    },
    marks(code) {
      const symbols = code.symbols();
      // Newer clangs give each compilation an id. With older ones the kernels have to do.
      const ids = symbols.filter(({ name }) => /^__hip_cuid_./.test(name));
      return (ids.length > 0 ? ids : symbols.filter(({ name }) => name.endsWith('.kd'))).map(({ name }) => name);
    },
    pointerTo: (placeholder) => pointerToManaged(placeholder),
  },
  get registers() {
    registers ??= listRegisters();
    return registers;
  },
  spaces: SPACES,
  start,
  diagnose,
  openDump: (...files) => openCore(...files),
  restore: (modules) => restore(modules),
};

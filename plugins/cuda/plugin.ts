import { existsSync } from 'node:fs';
import { API_VERSION, type Diagnosis, type Plugin } from '../api';
import { registeredVariable } from '../common/registration';
import { CONVENTIONS } from './cubin/conventions';
import { embeddedCubins, launchStubs } from './cubin/fatbin';
import { openDump } from './dump/dumped-gpu';
import { start } from './live/connection';
import { DebugApi, LIBRARY } from './live/debug-api';
import { RUNTIME } from './live/driver-globals';
import { REGISTERS, SPACES } from './machine';
import { restore } from './saved';

/** The second is WSL's. */
const DRIVER_FILES = ['/proc/driver/nvidia', '/dev/dxg'];

function diagnose(): Diagnosis {
  try {
    const [major, minor] = new DebugApi({ identity: LIBRARY, open: () => [LIBRARY] }).version;
    const detail = `${LIBRARY} has the debugger API of CUDA ${major}.${minor}`;
    const works = DRIVER_FILES.some((file) => existsSync(file));
    return { works, detail: works ? detail : `${detail}, but no GPU was found: there is no ${DRIVER_FILES[0]}` };
  } catch (error) {
    return { works: false, detail: `${(error as Error).message}. Core dumps can be opened nonetheless.` };
  }
}

export const plugin: Plugin = {
  apiVersion: API_VERSION,
  name: 'cuda',
  runtimeLibrary: RUNTIME,
  // nvcc links the CUDA runtime statically unless it is told otherwise.
  runtimeSigns: { libraries: ['libcudart.so'], symbols: ['__cudaRegisterFatBinary'] },
  servesOneProcess: true,
  embedded: {
    section: '.nv_fatbin',
    modules: (section) => embeddedCubins(section),
    completeUnits: (units, code) => CONVENTIONS.completeUnits?.(units, code) ?? units,
    launchStubs: (functions) => launchStubs(functions),
    registrars: /__nv_cudaEntityRegisterCallback|__sti____cudaRegisterAll|^__cuda_(register_globals|module_ctor)/,
    registrarData:
      /__cudaFatCubinHandle|__fatDeviceText|__module_id_str|__nv_\w+_managed_rt|E5__ref$|^__(cuda_(gpubin|fatbin)_|fatbinwrap_|dso_handle$)/,
    // To name the function here would load its script at every start.
    registeredBy: (call, textAt) => registeredVariable(call, textAt),
    marks: (code) =>
      code.symbols().flatMap((symbol) => {
        const section = symbol.section === 0 ? undefined : code.elf.sections()[symbol.section];
        return section && CONVENTIONS.isKernel(symbol, section, code) ? symbol.name : [];
      }),
  },
  registers: REGISTERS,
  spaces: SPACES,
  start: (host) => start(host),
  diagnose,
  openDump: (file) => openDump(file),
  restore: (modules) => restore(modules),
};

// What makes sense of a GPU in one of the server's own core files. The library decodes its code, and needs no driver.
import type { DeviceModule, RestoredCode } from '../api';
import { Architecture } from './architecture';
import { conventionsFor } from './conventions';
import { openDbgapi } from './dbgapi';
import { Modules } from './modules';

/** EF_AMDGPU_MACH_AMDGCN_GFX900. Without a module no lane has frames, so any architecture will do. */
const ANY_ARCHITECTURE = 0x2c;

export function restore(saved: readonly DeviceModule[]): RestoredCode {
  const api = openDbgapi();
  const code = new Modules({ api, handle: 0, read: () => Buffer.alloc(0) }, () => {});
  for (const { name, image, bias } of saved) code.adopt(name, image, bias);
  const modules = code.all();
  const [first = Architecture.ofElf(api, ANY_ARCHITECTURE), ...others] = new Set(
    modules.map((each) => each.architecture),
  );
  return {
    modules,
    conventions: conventionsFor([first, ...others], code),
    disassemble: (address, bytes) => (code.at(address)?.architecture ?? first).instructionAt(address, bytes),
  };
}

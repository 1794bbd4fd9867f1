// No package has an amd-dbgapi newer than 0.77. This shim has the symbol versions and parameters of one, as its export
// map and header give them, and passes each call on to the real 0.77.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { LIBRARY_ENVIRONMENT } from './support';

const SONAME = 'librocm-dbgapi.so.0';
const REAL = join(LIBRARY_ENVIRONMENT.LD_LIBRARY_PATH, SONAME);
const INVALID_WAVE = -21;
const INVALID_PROCESS = -16;
const CHECK_PROCESS = `int fd; if (real("process_get_info")(a, 1, sizeof fd, &fd)) return ${INVALID_PROCESS};`;
const PASS_ON = 'return real(NAME)(a, b, c, d, e, f, g, h);';

/** The minor version that has changed a function, and its body from then on. */
const CHANGES = {
  read_memory: [78, PASS_ON],
  write_memory: [78, PASS_ON],
  address_dependency: [
    79,
    `${CHECK_PROCESS} long lanes; if (real("wave_get_info")(b, 14, sizeof lanes, &lanes)) return ${INVALID_WAVE};
    return real(NAME)(c, d, e);`,
  ],
  process_get_info: [80, PASS_ON],
  convert_address_space: [81, `${CHECK_PROCESS} return real(NAME)(b, c, d, e, f, g, h);`],
};

/** Returns the environment in which the server finds it. */
export function rocmWithVersion(minor: number) {
  const exported = execFileSync('nm', ['-D', '--defined-only', REAL], { encoding: 'utf8' });
  const versions = new Map<string, string[]>();
  const functions = Array.from(exported.matchAll(/ T amd_dbgapi_(\w+)@@(\S+)/g), ([, name, version]) => {
    const [since, changed] = CHANGES[name] ?? [Number.POSITIVE_INFINITY];
    const node = since <= minor ? `AMD_DBGAPI_0.${since}` : version;
    versions.set(node, [...(versions.get(node) ?? []), `amd_dbgapi_${name};`]);
    const own = `*(int*)a = 0; *(int*)b = ${minor}; *(int*)c = 0; return 0;`;
    const body = name === 'get_version' ? own : since <= minor ? changed : PASS_ON;
    const parameters = [...'abcdefgh'].map((each) => `long ${each}`);
    return `int amd_dbgapi_${name}(${parameters}) { ${body.replace('NAME', `"${name}"`)} }`;
  });
  const code = `#include <dlfcn.h>
    #define real(name) ((int (*)())dlsym(dlopen("${REAL}", RTLD_NOW), "amd_dbgapi_" name))
    ${functions.join('\n')}`;
  const root = scratchDirectory();
  mkdirSync(join(root, 'lib'));
  writeFileSync(join(root, 'map'), Array.from(versions, ([node, names]) => `${node} { ${names.join('')} };`).join(''));
  const flags = ['-shared', '-fPIC', `-Wl,--version-script=${root}/map`, '-o', join(root, 'lib', SONAME)];
  execFileSync('gcc', ['-xc', '-', ...flags], { input: code });
  return { ROCM_PATH: root };
}

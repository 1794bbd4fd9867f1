// Takes the place of native/load-addon.ts in tests, where the code does not run from the bundle's folder.
import { join } from 'node:path';
import { DIST } from './paths';

export const builtFile = (name: string) => join(DIST, name);
export const loadAddon = (name: string) => require(builtFile(`${name}.node`));

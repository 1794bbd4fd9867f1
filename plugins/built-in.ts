import { plugin as amd } from './amd/plugin';
import type { Plugin } from './api';
import { plugin as cuda } from './cuda/plugin';
import { plugin as mock } from './mock/plugin';

export const BUILT_IN_PLUGINS: readonly Plugin[] = [mock, cuda, amd];

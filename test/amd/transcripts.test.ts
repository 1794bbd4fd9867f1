// Every client in every circumstance, through the real amd-dbgapi on the simulated driver.
import { transcripts } from '../device/transcripts';
import { MODELS } from './simulator/models';
import { amdLaunch, simulate, withDbgapi } from './support';

const GPU = 'gfx1030';
const CLIENTS_IN_QUICK_RUN = 2;

withDbgapi(GPU, () =>
  transcripts(
    'amd',
    { lanes: MODELS[GPU].lanes, launchOf: (...launch) => amdLaunch(GPU, ...launch), prepare: () => simulate(GPU) },
    CLIENTS_IN_QUICK_RUN,
  ),
);

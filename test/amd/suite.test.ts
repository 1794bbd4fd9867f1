import { deviceSuite } from '../device/suite';
import { MODELS } from './simulator/models';
import { amdLaunch, onEachGpu, simulate } from './support';

onEachGpu((gpu) =>
  deviceSuite({
    lanes: MODELS[gpu].lanes,
    launchOf: (...launch) => amdLaunch(gpu, ...launch),
    prepare: () => simulate(gpu),
  }),
);

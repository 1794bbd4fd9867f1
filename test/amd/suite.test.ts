import { deviceSuite } from '../device/suite';
import { amdLaunch, onEachGpu, simulate } from './support';

onEachGpu((gpu) => deviceSuite({ launchOf: (...launch) => amdLaunch(gpu, ...launch), prepare: () => simulate(gpu) }));

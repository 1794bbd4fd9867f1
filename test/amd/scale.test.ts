import { rigOfPrograms, scaleSuite } from '../device/scale';
import { amdHost, amdKernel, GPUS, simulate, withDbgapi } from './support';

const [gpu] = GPUS;

withDbgapi(gpu, () =>
  scaleSuite(
    rigOfPrograms(
      { grid: [32, 256], resident: [8, 256], modules: 200 },
      { host: amdHost, kernel: (file) => amdKernel(gpu, file) },
      () => simulate(gpu),
    ),
  ),
);

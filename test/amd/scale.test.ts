import { rigOfPrograms, scaleSuite } from '../device/scale';
import { amdHost, amdKernel, GPUS, simulate, withDbgapi } from './support';

const [gpu] = GPUS;

withDbgapi(gpu, () =>
  scaleSuite(
    rigOfPrograms(
      { grid: [16, 256], resident: [8, 256], modules: 150 },
      { host: amdHost, kernel: (file) => amdKernel(gpu, file) },
      () => simulate(gpu),
    ),
  ),
);

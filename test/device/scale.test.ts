import { hostProgram, kernel } from '../support/programs';
import { startServer } from '../support/server';
import { rigOfPrograms, scaleSuite } from './scale';

scaleSuite(
  rigOfPrograms(
    { grid: [1024, 1024], resident: [264, 1024], modules: 2000 },
    { host: hostProgram, kernel },
    async () => ({
      serve: (...args) => startServer(args),
    }),
  ),
);

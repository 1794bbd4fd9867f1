import { launchOf } from '../support/programs';
import { startServer } from '../support/server';
import { deviceSuite } from './suite';

deviceSuite({ lanes: 32, launchOf, prepare: async () => ({ serve: (...args) => startServer(args) }) });

import { launchOf } from '../support/programs';
import { startServer } from '../support/server';
import { deviceSuite } from './suite';

deviceSuite({ launchOf, prepare: async () => ({ serve: (...args) => startServer(args) }) });

import { launchOf } from '../support/programs';
import { startServer } from '../support/server';
import { inAllCircumstances } from './circumstances';
import { TOUR_RESULT, tourCommand, wholeTour } from './tour';
import { transcripts } from './transcripts';

const serve = (...args: string[]) => startServer(args);

transcripts('mock', { lanes: 32, launchOf, prepare: async () => ({ serve }) });

inAllCircumstances(
  'mock',
  'the tour',
  async () => ({ serve, command: tourCommand('-O0') }),
  async ({ driver, server, client }) => {
    await wholeTour(driver, '-O0', client !== 'lldb-dap');
    await server.waitFor(TOUR_RESULT);
  },
);

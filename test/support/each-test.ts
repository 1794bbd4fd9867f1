import fc from 'fast-check';
import { cleanUp } from './child';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 20270102), numRuns: Number(process.env.RUNS ?? 200) });
afterEach(cleanUp);

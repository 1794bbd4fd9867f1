// Without what plugins/cuda/fetch.sh installs, these files are left out, and the run ends with a warning.
const { existsSync } = require('node:fs');
const { homedir } = require('node:os');
const { join } = require('node:path');

const isFetched = existsSync(
  join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'accel-server/cuda/complete'),
);
const NEEDY = [
  'call-chain',
  'cuda-gdb',
  'driver-errors',
  'dumps',
  'flow',
  'handshakes',
  'live',
  'real-driver',
  'scale',
  'single-file',
  'transcripts',
  'where',
];
exports.LEFT_OUT = isFetched ? [] : NEEDY.map((name) => `test/cuda/${name}.test.ts`);

// Without what plugins/cuda/fetch.sh installs, these files are left out, and the run ends with a warning.
const { existsSync } = require('node:fs');
const { homedir } = require('node:os');
const { join } = require('node:path');

const isFetched = existsSync(
  join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'accel-server/cuda/complete'),
);
exports.LEFT_OUT = isFetched ? [] : ['dumps', 'live', 'scale'].map((name) => `test/cuda/${name}.test.ts`);

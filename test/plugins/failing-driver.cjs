// A plugin whose driver, in rank 2, hangs or ends the process that has loaded it.
const { writeSync } = require('node:fs');

exports.plugin = {
  apiVersion: 1,
  name: 'failing',
  runtimeLibrary: 'none',
  registers: [],
  spaces: [],
  start() {
    if (process.env.RANK !== '2') return { stop() {} };
    if (process.env.DRIVER_FAULT === 'hangs') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    if (process.env.DRIVER_FAULT === 'exits') process.reallyExit(0);
    writeSync(2, 'the driver gives up\n');
    return process.kill(process.pid, 'SIGKILL');
  },
};

// A plugin that makes the server throw, at SIGUSR2, where nothing can catch it.
process.on('SIGUSR2', () => {
  throw new Error('a broken invariant');
});
exports.plugin = {
  apiVersion: 1,
  name: 'saboteur',
  runtimeLibrary: 'none',
  registers: [],
  spaces: [],
  start: () => ({ stop() {} }),
};

// A plugin without a device. It logs what the contract gives it, and fails where FAIL_AT says.
const { writeSync } = require('node:fs');

const log = (line) => writeSync(2, `observer: ${line}\n`);
function maybeFail(stage) {
  if (process.env.FAIL_AT === stage) throw new Error(`the driver is missing (${stage})`);
}

maybeFail('load');
exports.plugin = {
  apiVersion: Number(process.env.API_VERSION ?? 1),
  name: 'observer',
  runtimeLibrary: 'library',
  registers: [],
  spaces: [],
  start(host) {
    maybeFail('start');
    const remove = host.addBreakpoint({
      location: { function: 'add' },
      symbols: ['worker', 'no_such_symbol'],
      offersDevice: true,
      hit(symbols) {
        maybeFail('hit');
        log(`add, with ${[...symbols.keys()]}`);
        remove();
        const location = { address: symbols.get('worker') };
        host.addBreakpoint({ location, symbols: [], offersDevice: true, hit: () => log('worker') });
      },
    });
    host.addBreakpoint({
      location: { function: 'library_function', library: 'library' },
      symbols: ['library_value'],
      offersDevice: false,
      hit: (symbols) => log(`library_value is ${host.readMemory(symbols.get('library_value'), 4).readInt32LE()}`),
    });
    return { stop: (cause) => log(`stop ${cause}`) };
  },
};

// A built-in plugin whose devices are changed as the JSON in ALTERATIONS says. See test/device/altered.ts.
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';

const { vendor, stepMs, readMs, stepsInTurns, stepsEach, runsTo, refuses, watchesGlobalOnly, localStart } = JSON.parse(
  process.env.ALTERATIONS,
);
const original = BUILT_IN_PLUGINS.find(({ name }) => name === vendor);
const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const refuse = () => {
  throw new Error(`the driver refuses ${refuses}`);
};

/** Stands in for a call that runs to an address, by stepping. */
function addRunTo(device) {
  const { execution } = device;
  const [takeEvents, suspend] = [execution.takeEvents.bind(execution), execution.suspend.bind(execution)];
  let goal: { wave: number; address: bigint };
  execution.abilities = {
    ...execution.abilities,
    runTo(wave, address) {
      process.stderr.write('altered: runTo\n');
      goal = { wave, address };
      execution.resume([], wave);
    },
  };
  execution.suspend = () => {
    goal = undefined;
    suspend();
  };
  execution.takeEvents = () => {
    const events = takeEvents();
    if (!goal || events.length === 0) return events;
    const wave = device.wave(goal.wave);
    if (events.length === 1 && events[0].kind === 'stepped' && wave && wave.pc !== goal.address) {
      execution.resume([], goal.wave);
      return [];
    }
    goal = undefined;
    return events;
  };
}

function alter(device) {
  const { execution } = device;
  const resume = execution.resume.bind(execution);
  execution.resume = (waves, step) => {
    if (stepsInTurns && (step === undefined ? waves !== 'all' : waves.length > 0)) throw new Error('it runs no subset');
    if (stepMs && step !== undefined) block(stepMs);
    resume(waves, step);
  };
  if (stepsInTurns) execution.abilities = { ...execution.abilities, runsSubsets: false };
  if (stepsEach) execution.abilities = { ...execution.abilities, flowAt: undefined };
  if (runsTo) addRunTo(device);
  if (watchesGlobalOnly) execution.watchableSpaces = undefined;
  if (refuses && refuses in device.conventions) device.conventions = { ...device.conventions, [refuses]: refuse };
  else if (refuses) device[refuses] = refuse;
  const readMemory = device.readMemory.bind(device);
  device.readMemory = (at, length, lane) => {
    if (at.space === 'local' && at.address < (localStart ?? 0)) throw new Error('the stack starts higher');
    if (readMs && lane?.lane === 31) block(readMs);
    return readMemory(at, length, lane);
  };
  return device;
}

export const plugin = {
  ...original,
  name: 'altered',
  start: (host) =>
    original.start(
      new Proxy(host, {
        get(target, key) {
          if (key === 'offerDevice') return (device) => target.offerDevice(alter(device));
          return typeof target[key] === 'function' ? target[key].bind(target) : target[key];
        },
      }),
    ),
};

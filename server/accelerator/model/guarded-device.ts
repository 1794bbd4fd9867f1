// A plugin's device, with its throws given the meaning that the contract promises: a refusal for registers and memory,
// and otherwise the end of that device's debugging, after which it seems empty, as it does once it is withdrawn.
import { Unavailable } from '../../../debuginfo/dwarf/location';
import { FormatError } from '../../../debuginfo/errors';
import type { Conventions, Device, DeviceExecution } from '../../../plugins/api';
import { messageOf, TargetError, type TargetErrorKind } from '../../target/errors';

export interface GuardedDevice extends Device {
  readonly isRunning: boolean;
  readonly isGone: boolean;
}

export interface DeviceOwner {
  lost(error: unknown): void;
  isWithdrawn?(): boolean;
  /** Lanes can be read only while the device is suspended, so a read has suspended it. */
  paused?(): void;
}

/** These are about a module, and a failure costs that module its debug information. The others are about a lane. */
const MODULE_CONVENTIONS = ['isKernel', 'completeUnits', 'refineLocations'];
/** Images are cached by their conventions, which a plugin's devices share. */
const guardedConventions = new WeakMap<Conventions, Conventions>();

function guardConventions(conventions: Conventions): Conventions {
  const guard = (name: string, member: unknown): unknown =>
    typeof member !== 'function'
      ? member
      : (...args: unknown[]): unknown => {
          try {
            return member.apply(conventions, args);
          } catch (error) {
            if (MODULE_CONVENTIONS.includes(name)) throw new FormatError(messageOf(error));
            throw error instanceof Unavailable ? error : new TargetError('refused', messageOf(error));
          }
        };
  // They may be a class's methods, which only its prototype has.
  const names = [conventions, Object.getPrototypeOf(conventions) ?? {}].flatMap(Object.getOwnPropertyNames);
  const members = names.flatMap((name) => (name in {} ? [] : [[name, guard(name, Reflect.get(conventions, name))]]));
  const guarded = guardedConventions.get(conventions) ?? (Object.fromEntries(members) as Conventions);
  guardedConventions.set(conventions, guarded);
  return guarded;
}

export function guardDevice(device: Device, owner: DeviceOwner): GuardedDevice {
  let [isLost, isRunning] = [false, false];
  const isGone = (): boolean => isLost || owner.isWithdrawn?.() === true;
  const vital = <Args extends unknown[], Result>(call: (...args: Args) => Result, otherwise: Result) => {
    return (...args: Args): Result => {
      try {
        return isGone() ? otherwise : call(...args);
      } catch (error) {
        isLost = true;
        owner.lost(error);
        return otherwise;
      }
    };
  };
  const refusable = <Args extends unknown[], Result>(call: (...args: Args) => Result, kind?: TargetErrorKind) => {
    return (...args: Args): Result => {
      if (isGone()) throw new TargetError(kind ?? 'refused', 'the device has gone');
      try {
        return call(...args);
      } catch (error) {
        throw new TargetError(kind ?? 'refused', messageOf(error));
      }
    };
  };
  const suspend = vital(() => {
    if (isRunning) device.execution?.suspend();
    isRunning = false;
  }, undefined);
  const pause = (): void => {
    if (!isRunning) return;
    suspend();
    owner.paused?.();
  };
  const pausing = <Args extends unknown[], Result>(call: (...args: Args) => Result) => {
    return (...args: Args): Result => {
      pause();
      return call(...args);
    };
  };
  const starting = <Args extends unknown[]>(call: (...args: Args) => void) =>
    vital((...args: Args): void => {
      isRunning = true;
      call(...args);
    }, undefined);

  const guardExecution = (execution: DeviceExecution): DeviceExecution => {
    const takeEvents = vital(execution.takeEvents.bind(execution), []);
    const { abilities = {} } = execution;
    return {
      suspend,
      watchableSpaces: execution.watchableSpaces,
      abilities: {
        runsSubsets: abilities.runsSubsets,
        runTo: abilities.runTo && starting(abilities.runTo.bind(abilities)),
        flowAt: abilities.flowAt && refusable(abilities.flowAt.bind(abilities)),
        stepRunsBlock: abilities.stepRunsBlock && refusable(abilities.stepRunsBlock.bind(abilities)),
      },
      resume: starting(execution.resume.bind(execution)),
      insertBreakpoint: vital(execution.insertBreakpoint.bind(execution), undefined),
      removeBreakpoint: vital(execution.removeBreakpoint.bind(execution), undefined),
      deliverFault: pausing(vital(execution.deliverFault.bind(execution), undefined)),
      setWatches: execution.setWatches && pausing(refusable(execution.setWatches.bind(execution), 'no-slot')),
      takeEvents() {
        const events = takeEvents();
        isRunning &&= events.length === 0;
        return events.map((event) =>
          'acknowledge' in event ? { ...event, acknowledge: vital(event.acknowledge.bind(event), undefined) } : event,
        );
      },
    };
  };
  const readMemory = refusable(device.readMemory.bind(device), 'bad-address');
  return {
    get isRunning() {
      return isRunning && !isGone();
    },
    get isGone() {
      return isGone();
    },
    name: device.name,
    conventions: guardConventions(device.conventions),
    execution: device.execution && guardExecution(device.execution),
    modules: vital(device.modules.bind(device), []),
    launches: vital(device.launches.bind(device), []),
    waves: pausing(vital(device.waves.bind(device), [])),
    wave: pausing(vital(device.wave.bind(device), undefined)),
    resolvePointer: vital(device.resolvePointer.bind(device), undefined),
    lanePc: pausing(refusable(device.lanePc.bind(device))),
    callStack: device.callStack && pausing(refusable(device.callStack.bind(device))),
    readRegister: pausing(refusable(device.readRegister.bind(device))),
    readAllLanes: device.readAllLanes && pausing(refusable(device.readAllLanes.bind(device))),
    globalMemory: device.globalMemory && pausing(vital(device.globalMemory.bind(device), [])),
    writeRegister: pausing(refusable(device.writeRegister.bind(device))),
    readMemory(at, length, lane) {
      if (lane) pause();
      return readMemory(at, length, lane);
    },
    writeMemory: pausing(refusable(device.writeMemory.bind(device), 'bad-address')),
    makePointer: refusable(device.makePointer.bind(device)),
    disassemble: device.disassemble && refusable(device.disassemble.bind(device)),
  };
}

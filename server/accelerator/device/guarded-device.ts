import type { Device, DeviceExecution } from '../../../plugins/api';
import { messageOf, TargetError, type TargetErrorKind } from '../../target/errors';

/**
 * A plugin's device, with its throws given the meaning that the contract promises: a refusal for registers and memory,
 * and otherwise the end of that device's debugging, after which it seems empty, as it does once it is withdrawn.
 */
export function guardDevice(
  device: Device,
  lost: (error: unknown) => void,
  isWithdrawn = (): boolean => false,
): Device {
  let isLost = false;
  const vital = <Args extends unknown[], Result>(call: (...args: Args) => Result, otherwise: Result) => {
    return (...args: Args): Result => {
      try {
        return isLost || isWithdrawn() ? otherwise : call(...args);
      } catch (error) {
        isLost = true;
        lost(error);
        return otherwise;
      }
    };
  };
  const refusable = <Args extends unknown[], Result>(
    call: (...args: Args) => Result,
    kind: TargetErrorKind = 'refused',
  ) => {
    return (...args: Args): Result => {
      if (isLost || isWithdrawn()) throw new TargetError(kind, 'the device has gone');
      try {
        return call(...args);
      } catch (error) {
        throw new TargetError(kind, messageOf(error));
      }
    };
  };
  const guardExecution = (execution: DeviceExecution): DeviceExecution => {
    const takeEvents = vital(execution.takeEvents.bind(execution), []);
    return {
      suspend: vital(execution.suspend.bind(execution), undefined),
      resume: vital(execution.resume.bind(execution), undefined),
      insertBreakpoint: vital(execution.insertBreakpoint.bind(execution), undefined),
      removeBreakpoint: vital(execution.removeBreakpoint.bind(execution), undefined),
      deliverFault: vital(execution.deliverFault.bind(execution), undefined),
      setWatches: execution.setWatches && refusable(execution.setWatches.bind(execution), 'no-slot'),
      takeEvents: () =>
        takeEvents().map((event) =>
          'acknowledge' in event ? { ...event, acknowledge: vital(event.acknowledge.bind(event), undefined) } : event,
        ),
    };
  };
  return {
    name: device.name,
    conventions: device.conventions,
    execution: device.execution && guardExecution(device.execution),
    modules: vital(device.modules.bind(device), []),
    launches: vital(device.launches.bind(device), []),
    waves: vital(device.waves.bind(device), []),
    wave: vital(device.wave.bind(device), undefined),
    resolvePointer: vital(device.resolvePointer.bind(device), undefined),
    lanePc: refusable(device.lanePc.bind(device)),
    callStack: device.callStack && refusable(device.callStack.bind(device)),
    readRegister: refusable(device.readRegister.bind(device)),
    writeRegister: refusable(device.writeRegister.bind(device)),
    readMemory: refusable(device.readMemory.bind(device), 'bad-address'),
    writeMemory: refusable(device.writeMemory.bind(device), 'bad-address'),
    makePointer: refusable(device.makePointer.bind(device)),
    disassemble: device.disassemble && refusable(device.disassemble.bind(device)),
  };
}

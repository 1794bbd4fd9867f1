import { TargetError } from '../../target/errors';
import type { Watch } from '../../target/target';
import { parseWindow } from '../facade/windows';
import type { Presentation } from './presentation';

/** Throws, and changes nothing, if a device cannot hold the watchpoint. */
export function setDeviceWatch(presentation: Presentation, { address, length, on }: Watch, isOn: boolean): void {
  if (isOn && parseWindow(address)) {
    throw new TargetError('refused', 'only global memory can be watched on a device; in gdb, try "watch -location"');
  }
  if (on === 'execute') return;
  const apply = (state: boolean): void => {
    presentation.breakpoints.setWatch({ address, length, on }, state);
    for (const { driver } of presentation.runs) driver.updateWatches();
  };
  try {
    apply(isOn);
  } catch (error) {
    apply(false);
    throw error;
  }
}

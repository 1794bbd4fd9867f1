// The XSAVE area of this machine's processor.
import { native } from '../../../native/host-addon';
import {
  type FloatRegister,
  featuresOf,
  floatRegisters,
  NT_PRFPREG,
  NT_X86_XSTATE,
} from '../../linux/x86-64/xsave-area';
import type { CpuFeatures } from '../../target/x86-64-layout';

const enabled = native.enabledXsaveFeatures();

export const CPU: CpuFeatures = { ...featuresOf(enabled), shadowStack: native.hasShadowStacks() };
export const FLOAT_REGISTER_SET: number = enabled ? NT_X86_XSTATE : NT_PRFPREG;
/** The kernel says how much of this it uses. */
export const MAX_AREA_SIZE = 1 << 14;

let registers: Map<string, FloatRegister> | undefined;

export function floatRegister(key: string): FloatRegister | undefined {
  registers ??= floatRegisters({ enabled, offsetOf: (component) => native.cpuid(0xd, component).ebx });
  return registers.get(key);
}

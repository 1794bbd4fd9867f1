// CUDA and HIP tell their runtimes of a device's variable by the same arguments.
import type { CallArguments, HostSymbol } from '../api';

/** For `__cudaRegisterVar` and `__hipRegisterVar`. */
export function registeredVariable(
  [, placeholder, name, nameAgain, , size]: CallArguments,
  textAt: (address: bigint) => string,
): HostSymbol[] {
  if (!placeholder || !name || name !== nameAgain || !size) return [];
  return [{ name: textAt(name), value: placeholder, size: Number(size) }];
}

// The AMDGPU calling convention, for the GPUs of one process.
import type { FrameRules } from '../../debuginfo/dwarf/frame-table';
import type { Conventions } from '../api';
import type { Architecture, Register, Space } from './architecture';
import { refineExpression } from './clang-locations';
import { completeUnits } from './complete-units';
import { STACK_POINTER } from './entry-values';
import { isKernel, type Module, type Modules } from './modules';
import { isVector, PART_SIZE } from './registers';
import { largeResult, resultInRegisters } from './results';
import { waitingPc } from './waiting-lane';

export function conventionsFor(
  architectures: readonly [Architecture, ...Architecture[]],
  modules: Modules,
): Conventions {
  const [first] = architectures;
  const register = (number: number): Register | undefined =>
    architectures.map(({ registersByNumber }) => registersByNumber.get(number)).find(Boolean);
  const numberOf = (name: string): number =>
    first.registersByName.get(name)?.find(({ dwarf }) => dwarf !== undefined)?.dwarf ?? -1;
  const space = (number: bigint): Space | undefined =>
    first.spaces.find(({ dwarf, name }) => dwarf === number && name !== 'generic');
  const rulesAt = (pc: bigint, stated?: FrameRules): FrameRules | undefined => modules.at(pc)?.rulesAt(pc, stated);
  return {
    instructionAlignment: Math.min(...architectures.map((each) => each.instructionAlignment)),
    stackPointer: numberOf(STACK_POINTER),
    registerName: (number) => register(number)?.name,
    lanesInRegister(number) {
      const { name = '', size = 0 } = register(number) ?? {};
      return isVector(name) ? size / PART_SIZE : undefined;
    },
    // Callers keep values in any register that the callee does not use, so the rules name those that it does.
    isPreserved: () => true,
    isKernel: ({ name }, _, code) => isKernel(name, code),
    isRuntimeKernel: (name) => name.startsWith('__amd_rocclr_'),
    spaceName: (number) => space(number)?.name,
    pointerSize: (number) => space(number)?.addressSize,
    completeUnits,
    refineLocations: (locations, variable, module) =>
      locations.map((each) => ({ ...each, expression: refineExpression(each.expression, variable, module as Module) })),
    inferFrameRules: rulesAt,
    refineFrameRules: (stated, pc) => rulesAt(pc, stated) ?? stated,
    inferLanePc(frame) {
      const module = modules.at(frame.lookupPc);
      return module && waitingPc(module, frame);
    },
    returnValue: (size, scalars, read) => resultInRegisters(size, scalars, (name) => read(numberOf(name))),
    largeReturnValue(size, scalars, read, pc) {
      const caller = modules.at(pc);
      return caller && largeResult(size, scalars, (name) => read(numberOf(name)), caller, pc);
    },
  };
}

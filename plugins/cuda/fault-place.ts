import type { CodeObject } from '../../debuginfo/code-object';
import type { Wave } from '../api';

export type CodeFinder = (address: bigint) => CodeObject | undefined;

/**
 * A warp runs on for some instructions before its fault is noticed, and its call stack is that of where it has got to.
 * So it is shown at the faulting instruction only if it has crossed no call or return since.
 */
export function placeOfFault(
  reached: bigint,
  errorPc: bigint | undefined,
  codeAt: CodeFinder,
): Pick<Wave, 'pc' | 'reachedPc'> {
  if (errorPc === undefined || errorPc === reached) return { pc: reached };
  const code = codeAt(errorPc);
  const own = code?.functionSymbolAt(errorPc);
  return own && own === code?.functionSymbolAt(reached) ? { pc: errorPc, reachedPc: reached } : { pc: reached };
}

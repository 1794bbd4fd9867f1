// Where the digits of a whole list of registers lie in the kernel's two areas. gdb reads some 150 for each thread that it shows.
import { GENERAL } from '../../linux/x86-64/user-registers';
import type { RegisterInfo } from '../../target/registers';
import { floatRegister } from './xsave';

/** Digits of an area, zeros that pad a register, or a register that has to be worked out. */
export type Run = { readonly area: 'general' | 'float'; readonly start: number; end: number } | string | RegisterInfo;

const runsByList = new WeakMap<readonly RegisterInfo[], Run[]>();

function findRuns(infos: readonly RegisterInfo[]): Run[] {
  const runs: Run[] = [];
  for (const info of infos) {
    const general = GENERAL.get(info.key);
    const slices = info.sliceOf ? undefined : general ? [general] : floatRegister(info.key)?.slices;
    const padding = info.size - (slices ?? []).reduce((sum, { size }) => sum + size, 0);
    if (!slices || padding < 0) {
      runs.push(info);
      continue;
    }
    const area = general ? 'general' : 'float';
    for (const { offset, size } of slices) {
      const last = runs.at(-1);
      if (typeof last === 'object' && 'area' in last && last.area === area && last.end === 2 * offset)
        last.end += 2 * size;
      else runs.push({ area, start: 2 * offset, end: 2 * (offset + size) });
    }
    if (padding > 0) runs.push('00'.repeat(padding));
  }
  return runs;
}

export function runsOf(infos: readonly RegisterInfo[]): readonly Run[] {
  const runs = runsByList.get(infos) ?? findRuns(infos);
  runsByList.set(infos, runs);
  return runs;
}

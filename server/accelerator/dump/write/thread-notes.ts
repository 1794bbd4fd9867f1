// A stopped process's threads, as a core has them.
import { GENERAL, OFFSET, WORDS } from '../../../linux/x86-64/user-registers';
import { COMPONENT, floatRegisters } from '../../../linux/x86-64/xsave-area';
import { unlessGone } from '../../../target/errors';
import type { Thread } from '../../../target/target';
import { type CoreThread, standardXsave } from '../format/linux-notes';
import type { SavedThread } from '../format/manifest';

const { x87, sse, avx, opmask, zmmHigh, highZmm, protectionKeys } = COMPONENT;
/** A register, and the components that a processor has if it has that. */
const SIGNS = { st0: [x87, sse], ymm0h: [avx], k0: [opmask, zmmHigh, highZmm], pkru: [protectionKeys] };
/** Those that are no other form or part of another. */
const WHOLE = /^(f(ctrl|stat|tag|op)16|f[id]p|mxcsr(mask)?|st\d|xmm\d+|[yz]mm\d+h|k\d|pkru)$/;

export function saveThreads(threads: readonly Thread[], which: 'all' | 'general'): (CoreThread & SavedThread)[] {
  const has = (key: string): boolean => threads.some(({ registers }) => unlessGone(() => registers.read(key)));
  const components = Object.entries(SIGNS).flatMap(([key, each]) => (has(key) ? each : []));
  const { layout, blank } = standardXsave(components.reduce<number>((bits, each) => bits | (1 << each), 0));
  const floatKeys = [...floatRegisters(layout)].filter(([key]) => WHOLE.test(key));

  const save = (thread: Thread): CoreThread & SavedThread => {
    const { tid, registers, reason } = thread;
    const general = Buffer.alloc(8 * WORDS.length);
    const known = WORDS.filter((name) =>
      registers.read(GENERAL.has(`${name}64`) ? `${name}64` : name)?.copy(general, OFFSET[name]),
    );
    const isWhole = known.length === WORDS.length;
    const floats = isWhole && which === 'all' ? blank() : undefined;
    if (floats) for (const [key, register] of floatKeys) register.write(floats, registers.read(key) as Buffer);
    const signal = reason.kind === 'signal' ? reason.signal : 0;
    const signalInfo = signal ? unlessGone(() => thread.signalInfo?.read()) : undefined;
    return {
      tid,
      name: thread.name(),
      signal,
      signalInfo,
      general,
      floats,
      knownRegisters: isWhole ? undefined : known,
    };
  };
  return threads.flatMap((thread) => unlessGone(() => save(thread)) ?? []);
}

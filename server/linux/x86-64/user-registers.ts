// The general registers, as ptrace gives them and as a core file holds them.

/** The order of the kernel's `user_regs_struct`. */
// biome-ignore format: a table
export const WORDS = [
  'r15', 'r14', 'r13', 'r12', 'rbp', 'rbx', 'r11', 'r10', 'r9', 'r8', 'rax', 'rcx', 'rdx', 'rsi', 'rdi', 'orig_rax',
  'rip', 'cs', 'rflags', 'rsp', 'ss', 'fs_base', 'gs_base', 'ds', 'es', 'fs', 'gs',
] as const;
export type GeneralRegister = (typeof WORDS)[number];

const SEGMENTS: readonly string[] = ['cs', 'ss', 'ds', 'es', 'fs', 'gs'];
export const OFFSET = Object.fromEntries(WORDS.map((name, i) => [name, 8 * i])) as Record<GeneralRegister, number>;
/** By the keys of `Registers`. */
export const GENERAL: Map<string, { offset: number; size: number }> = new Map([
  ['eflags', { offset: OFFSET.rflags, size: 4 }],
]);
for (const name of WORDS) {
  const isSegment = SEGMENTS.includes(name);
  GENERAL.set(isSegment ? `${name}64` : name, { offset: OFFSET[name], size: 8 });
  if (isSegment) GENERAL.set(name, { offset: OFFSET[name], size: 4 });
}

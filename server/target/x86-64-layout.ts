// The registers that clients are shown. Device threads wear them too, so they are described here and not in the host.
import type { Dialect } from '../clients/profile';
import type { RegisterInfo } from './registers';

export interface CpuFeatures {
  readonly avx: boolean;
  readonly avx512: boolean;
  readonly protectionKeys: boolean;
  readonly shadowStack?: boolean;
  /** AMX. */
  readonly tiles?: boolean;
}

type Details = Partial<RegisterInfo>;

function register(set: string, name: string, size: number, type: string, details: Details = {}): RegisterInfo {
  return { name, key: name, size, type, set, ...details };
}

function series(first: number, end: number, make: (index: number) => RegisterInfo): RegisterInfo[] {
  return Array.from({ length: end - first }, (_, i) => make(first + i));
}

/** They are large, and few programs have any. */
function tileRegisters(set: string, configType: string, tileType: string): RegisterInfo[] {
  return [
    register(set, 'tilecfg', 64, configType, { onDemand: true, group: 'vector' }),
    ...series(0, 8, (i) => register(set, `tmm${i}`, 1024, tileType, { onDemand: true, group: 'vector' })),
  ];
}

/** In gdb's order: name, DWARF number, lldb's role. */
const GENERAL: readonly (readonly [string, number, string?])[] = [
  ['rax', 0],
  ['rbx', 3],
  ['rcx', 2, 'arg4'],
  ['rdx', 1, 'arg3'],
  ['rsi', 4, 'arg2'],
  ['rdi', 5, 'arg1'],
  ['rbp', 6, 'fp'],
  ['rsp', 7, 'sp'],
  ['r8', 8, 'arg5'],
  ['r9', 9, 'arg6'],
  ...[10, 11, 12, 13, 14, 15].map((n) => [`r${n}`, n] as const),
  ['rip', 16, 'pc'],
];
const SEGMENTS = { cs: 51, ss: 52, ds: 53, es: 50, fs: 54, gs: 55 };
const POINTER_TYPES: Readonly<Record<string, string>> = { rbp: 'data_ptr', rsp: 'data_ptr', rip: 'code_ptr' };

/** Up to `gs_base` this is also the fixed layout of a gdb that was built without XML. */
function gdbLayout(cpu: CpuFeatures): RegisterInfo[] {
  const feature = (name: string): string => `org.gnu.gdb.i386.${name}`;
  const [core, sse, avx512] = [feature('core'), feature('sse'), feature('avx512')];
  const layout = [
    ...GENERAL.map(([name]) => register(core, name, 8, POINTER_TYPES[name] ?? 'int64')),
    register(core, 'eflags', 4, 'i386_eflags'),
    ...Object.keys(SEGMENTS).map((name) => register(core, name, 4, 'int32')),
    ...series(0, 8, (i) => register(core, `st${i}`, 10, 'i387_ext')),
    ...['fctrl', 'fstat', 'ftag', 'fiseg', 'fioff', 'foseg', 'fooff', 'fop'].map((name) =>
      register(core, name, 4, 'int', { group: 'float' }),
    ),
    ...series(0, 16, (i) => register(sse, `xmm${i}`, 16, 'vec128')),
    register(sse, 'mxcsr', 4, 'i386_mxcsr', { group: 'vector' }),
    register(feature('linux'), 'orig_rax', 8, 'int'),
    register(feature('segments'), 'fs_base', 8, 'int'),
    register(feature('segments'), 'gs_base', 8, 'int'),
  ];
  if (cpu.avx) layout.push(...series(0, 16, (i) => register(feature('avx'), `ymm${i}h`, 16, 'uint128')));
  if (cpu.avx512) {
    layout.push(
      ...series(16, 32, (i) => register(avx512, `xmm${i}`, 16, 'vec128')),
      ...series(16, 32, (i) => register(avx512, `ymm${i}h`, 16, 'uint128')),
      ...series(0, 8, (i) => register(avx512, `k${i}`, 8, 'uint64')),
      ...series(0, 32, (i) => register(avx512, `zmm${i}h`, 32, 'v2ui128')),
    );
  }
  if (cpu.protectionKeys) layout.push(register(feature('pkeys'), 'pkru', 4, 'uint32'));
  if (cpu.shadowStack) layout.push(register(feature('pl3_ssp'), 'pl3_ssp', 8, 'data_ptr', { onDemand: true }));
  if (cpu.tiles) layout.push(...tileRegisters('org.accel-server.amx', 'tile_config', 'tile'));
  return layout;
}

export const LLDB_GENERAL_SET = 'General Purpose Registers';

/** `eax`, `ax`, `al` and `ah`, and their like. */
function slicesOf(whole: string): RegisterInfo[] {
  const stem = whole.slice(1);
  const names = /\d/.test(whole)
    ? [`${whole}d`, `${whole}w`, `${whole}l`]
    : [`e${stem}`, stem, `${stem.replace('x', '')}l`];
  const slice = (name: string, size: number, offset: number): RegisterInfo =>
    register(LLDB_GENERAL_SET, name, size, 'uint', { sliceOf: { key: whole, offset }, onDemand: true });
  return [
    ...names.map((name, i) => slice(name, 4 >> i, 0)),
    ...(stem.endsWith('x') ? [slice(`${stem[0]}h`, 1, 1)] : []),
  ];
}

/** lldb can add the slices by itself, but not when it attaches without knowing the program. */
function lldbLayout(cpu: CpuFeatures): RegisterInfo[] {
  const [general, float, avx] = [LLDB_GENERAL_SET, 'Floating Point Registers', 'Advanced Vector Extensions'];
  const widths = ['xmm', ...(cpu.avx ? ['ymm'] : []), ...(cpu.avx512 ? ['zmm'] : [])];
  const vector = (set: string, width: 0 | 1 | 2, i: number): RegisterInfo =>
    register(set, `${widths[width]}${i}`, 16 << width, 'vector', {
      dwarf: width === 0 ? (i < 16 ? 17 + i : 51 + i) : undefined,
      overlaps: widths.flatMap((name, other) => (other === width ? [] : `${name}${i}`)),
    });
  const layout = [
    ...GENERAL.map(([name, dwarf, generic]) => register(general, name, 8, 'uint', { dwarf, generic })),
    register(general, 'rflags', 8, 'uint', { dwarf: 49, generic: 'flags' }),
    ...Object.entries(SEGMENTS).map(([name, dwarf]) => register(general, name, 8, 'uint', { key: `${name}64`, dwarf })),
    register(general, 'fs_base', 8, 'uint', { dwarf: 58, generic: 'tp' }),
    register(general, 'gs_base', 8, 'uint', { dwarf: 59 }),
    ...GENERAL.slice(0, -1).flatMap(([name]) => slicesOf(name)),
    ...['fctrl', 'fstat', 'ftag', 'fop'].map((name) => register(float, name, 2, 'uint', { key: `${name}16` })),
    ...['fiseg', 'fioff'].map((name) => register(float, name, 4, 'uint', { overlaps: ['fip'] })),
    register(float, 'fip', 8, 'uint', { overlaps: ['fiseg', 'fioff'] }),
    ...['foseg', 'fooff'].map((name) => register(float, name, 4, 'uint', { overlaps: ['fdp'] })),
    register(float, 'fdp', 8, 'uint', { overlaps: ['foseg', 'fooff'] }),
    register(float, 'mxcsr', 4, 'uint', { dwarf: 64 }),
    register(float, 'mxcsrmask', 4, 'uint'),
    ...series(0, 8, (i) => register(float, `st${i}`, 10, 'vector', { dwarf: 33 + i })),
    ...series(0, 8, (i) =>
      register(float, `mm${i}`, 8, 'uint', { sliceOf: { key: `st${i}`, offset: 0 }, onDemand: true }),
    ),
    ...series(0, 16, (i) => vector(float, 0, i)),
  ];
  if (cpu.avx) layout.push(...series(0, 16, (i) => vector(avx, 1, i)));
  if (cpu.avx512) {
    const set = 'AVX-512 Registers';
    layout.push(
      ...([0, 1] as const).flatMap((width) => series(16, 32, (i) => vector(set, width, i))),
      ...series(0, 32, (i) => vector(set, 2, i)),
      ...series(0, 8, (i) => register(set, `k${i}`, 8, 'uint', { dwarf: 118 + i })),
    );
  }
  if (cpu.tiles) layout.push(...tileRegisters('Advanced Matrix Extensions', 'vector', 'vector'));
  return layout;
}

export function x86Layout(dialect: Dialect, cpu: CpuFeatures): RegisterInfo[] {
  return { gdb: gdbLayout, lldb: lldbLayout }[dialect](cpu);
}

/** lldb finds no files if the vendor is not that of its own build. `pc` suits those built for `pc` and for `unknown`. */
export const TRIPLE = 'x86_64-pc-linux-gnu';

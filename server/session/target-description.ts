// The register layout, in each client's own form.
import { hex } from '../../protocol/encoding';
import { type Attributes, element } from '../../protocol/xml';
import type { Dialect } from '../target/client';
import type { RegisterInfo } from '../target/registers';

function flagsType(id: string, bits: string): string {
  const fields = bits
    .split(' ')
    .map((name, bit) => (name === '-' ? '' : element('field', { name, start: bit, end: bit })));
  return element('flags', { id, size: 4 }, fields.join(''));
}

function vectorUnion(): string {
  const views: [name: string, type: string, count: number][] = [
    ['v8_bfloat16', 'bfloat16', 8],
    ['v8_half', 'ieee_half', 8],
    ['v4_float', 'ieee_single', 4],
    ['v2_double', 'ieee_double', 2],
    ['v16_int8', 'int8', 16],
    ['v8_int16', 'int16', 8],
    ['v4_int32', 'int32', 4],
    ['v2_int64', 'int64', 2],
  ];
  const vectors = views.map(([id, type, count]) => element('vector', { id, type, count }));
  const fields = [
    ...views.map(([name]) => element('field', { name, type: name })),
    element('field', { name: 'uint128', type: 'uint128' }),
  ];
  return vectors.join('') + element('union', { id: 'vec128' }, fields.join(''));
}

/** The types that gdb does not know by itself. A feature defines those that it uses. */
const GDB_TYPES: Readonly<Record<string, () => string>> = {
  i386_eflags: () => flagsType('i386_eflags', 'CF - PF - AF - ZF SF TF IF DF OF - - NT - RF VM AC VIF VIP ID'),
  i386_mxcsr: () => flagsType('i386_mxcsr', 'IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM - - FZ'),
  vec128: vectorUnion,
  v2ui128: () => element('vector', { id: 'v2ui128', type: 'uint128', count: 2 }),
};

function gdbFeatures(layout: readonly RegisterInfo[]): string {
  return [...new Set(layout.map(({ set }) => set))]
    .map((name) => {
      const members = layout.flatMap((info, regnum) => (info.set === name ? [{ ...info, regnum }] : []));
      const types = [...new Set(members.map(({ type }) => type))].map((type) => GDB_TYPES[type]?.() ?? '');
      const registers = members.map(({ name, size, type, regnum, group }) =>
        element('reg', { name, bitsize: 8 * size, type, regnum, group }),
      );
      return element('feature', { name }, [...types, ...registers].join(''));
    })
    .join('');
}

/** What both `qRegisterInfo` and lldb's XML say of a register. */
interface LldbRegister extends Pick<RegisterInfo, 'set' | 'dwarf'> {
  readonly common: Attributes;
  readonly overlaps?: readonly number[];
}

function lldbRegister(layout: readonly RegisterInfo[], number: number): LldbRegister {
  const info = layout[number] as RegisterInfo;
  const [encoding, format] =
    info.type === 'vector'
      ? ['vector', 'vector-uint8']
      : info.type === 'ieee_single'
        ? ['ieee754', 'float']
        : ['uint', 'hex'];
  return {
    common: {
      name: info.name,
      bitsize: 8 * info.size,
      offset: layout.slice(0, number).reduce((sum, { size }) => sum + size, 0),
      encoding,
      format,
      generic: info.generic,
    },
    set: info.set,
    dwarf: info.dwarf,
    overlaps: info.overlaps?.map((name) => layout.findIndex((other) => other.name === name)),
  };
}

export function registerInfoFields(layout: readonly RegisterInfo[], number: number): Attributes {
  const { common, set, dwarf, overlaps } = lldbRegister(layout, number);
  return { ...common, set, ehframe: dwarf, dwarf, 'invalidate-regs': overlaps?.map(hex).join() || undefined };
}

function lldbFeature(layout: readonly RegisterInfo[]): string {
  const registers = layout.map((_, regnum) => {
    const { common, set, dwarf, overlaps } = lldbRegister(layout, regnum);
    const numbers = {
      regnum,
      ehframe_regnum: dwarf,
      dwarf_regnum: dwarf,
      invalidate_regnums: overlaps?.join() || undefined,
    };
    return element('reg', { ...common, group: set, ...numbers });
  });
  return element('feature', {}, registers.join(''));
}

export function targetXml(layout: readonly RegisterInfo[], dialect: Dialect): string {
  const body =
    dialect === 'gdb'
      ? element('architecture', {}, 'i386:x86-64') + element('osabi', {}, 'GNU/Linux') + gdbFeatures(layout)
      : element('architecture', {}, 'x86_64') + lldbFeature(layout);
  return `<?xml version="1.0"?>${element('target', { version: '1.0' }, body)}`;
}

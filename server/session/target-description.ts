// The register layout, in each client's own form.
import { hex } from '../../protocol/encoding';
import { type Attributes, element } from '../../protocol/xml';
import type { Dialect } from '../clients/profile';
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
  tile_config: () => element('vector', { id: 'tile_config', type: 'uint8', count: 64 }),
  tile: () =>
    element('vector', { id: 'tile_row', type: 'uint8', count: 64 }) +
    element('vector', { id: 'tile', type: 'tile_row', count: 16 }),
};

function gdbFeatures(layout: readonly RegisterInfo[]): string {
  return [...new Set(layout.map(({ set }) => set))]
    .map((name) => {
      const members = layout.flatMap((info, regnum) => (info.set === name ? [{ ...info, regnum }] : []));
      const types = [...new Set(members.map(({ type }) => type))].map((type) => GDB_TYPES[type]?.() ?? '');
      const registers = members.map(({ name, size, type, regnum, group }) => {
        const follows = layout[regnum - 1]?.set === layout[regnum]?.set;
        // radare2 skips the character after each.
        return `${element('reg', { name, bitsize: 8 * size, type, regnum: follows ? undefined : regnum, group })}\n`;
      });
      return element('feature', { name }, [...types, ...registers].join(''));
    })
    .join('');
}

/** What both `qRegisterInfo` and lldb's XML say of a register. */
interface LldbRegister extends Pick<RegisterInfo, 'set' | 'dwarf'> {
  readonly common: Attributes;
  readonly container?: number;
  readonly overlaps: readonly number[];
}

const LLDB_FORMATS: Readonly<Record<string, readonly [encoding: string, format: string]>> = {
  vector: ['vector', 'vector-uint8'],
  ieee_single: ['ieee754', 'float'],
};

export function lldbRegisters(layout: readonly RegisterInfo[]): LldbRegister[] {
  const numbers = new Map(layout.map(({ name }, number) => [name, number]));
  const offsets: number[] = [];
  let end = 0;
  return layout.map(({ name, size, type, set, dwarf, generic, sliceOf, overlaps = [] }) => {
    const container = sliceOf && numbers.get(sliceOf.key);
    const offset = sliceOf ? (offsets[container ?? 0] ?? 0) + sliceOf.offset : end;
    offsets.push(offset);
    if (!sliceOf) end += size;
    const [encoding, format] = LLDB_FORMATS[type] ?? ['uint', 'hex'];
    const common = { name, bitsize: 8 * size, offset, encoding, format, generic };
    return { common, set, dwarf, container, overlaps: overlaps.flatMap((other) => numbers.get(other) ?? []) };
  });
}

export function registerInfoFields({ common, set, dwarf, container, overlaps }: LldbRegister): Attributes {
  const relatives = {
    'container-regs': container?.toString(16),
    'invalidate-regs': overlaps.map(hex).join() || undefined,
  };
  return { ...common, set, ehframe: dwarf, dwarf, ...relatives };
}

function lldbFeature(layout: readonly RegisterInfo[]): string {
  const registers = lldbRegisters(layout).map(({ common, set, dwarf, container, overlaps }, regnum) => {
    const relatives = { value_regnums: container, invalidate_regnums: overlaps.join() || undefined };
    return element('reg', { ...common, group: set, regnum, ehframe_regnum: dwarf, dwarf_regnum: dwarf, ...relatives });
  });
  return element('feature', {}, registers.join(''));
}

const TARGET_BODIES: Readonly<Record<Dialect, (layout: readonly RegisterInfo[]) => string>> = {
  gdb: (layout) => element('architecture', {}, 'i386:x86-64') + element('osabi', {}, 'GNU/Linux') + gdbFeatures(layout),
  lldb: (layout) => element('architecture', {}, 'x86_64') + lldbFeature(layout),
};

export function targetXml(layout: readonly RegisterInfo[], dialect: Dialect): string {
  return `<?xml version="1.0"?>${element('target', { version: '1.0' }, TARGET_BODIES[dialect](layout))}`;
}

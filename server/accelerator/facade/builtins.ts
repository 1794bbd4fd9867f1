// The variables that every lane has: its coordinates. They lie side by side in one window.
import { AT, ENCODING, TAG } from '../../../debuginfo/dwarf/constants';
import { constantValue, type Entry, newEntry, stringValue, type Value } from '../../../debuginfo/dwarf/model';
import { CACHE_LINE, inLaneWindow, WINDOW, windowAddress } from './windows';

export const BUILTINS: readonly string[] = ['threadIdx', 'blockIdx', 'blockDim', 'gridDim', 'clusterIdx', 'clusterDim'];
export const BUILTIN_SIZE = 12;

/** Registers that move a thread to another lane when they are written. The last two are flat indexes. */
export const FOCUS_FIELDS = [
  { name: 'lane', size: 4, offset: BUILTINS.length * BUILTIN_SIZE },
  { name: 'gpu_thread', size: 4, offset: BUILTINS.length * BUILTIN_SIZE + 4 },
  { name: 'gpu_block', size: 8, offset: BUILTINS.length * BUILTIN_SIZE + 8 },
] as const;
export type FocusField = (typeof FOCUS_FIELDS)[number];

/** Each starts a line of lldb's cache, since a lane may lack it. */
export const WARP_SIZE_AT: number = CACHE_LINE;
export const RESULT_AT: number = 2 * CACHE_LINE;

const named = (name: string, type: Entry): [number, Value][] => [
  [AT.name, stringValue(name)],
  [AT.type, { kind: 'reference', value: type }],
];

function unsignedType(size: number): Entry {
  return newEntry(TAG.baseType, [
    [AT.name, stringValue(size === 4 ? 'unsigned int' : 'unsigned long')],
    [AT.byteSize, constantValue(size)],
    [AT.encoding, constantValue(ENCODING.unsigned)],
  ]);
}

function variable(name: string, type: Entry, offset: number): Entry {
  const location: Value = { kind: 'expression', value: inLaneWindow(windowAddress(WINDOW.builtins, 0, offset)) };
  return newEntry(TAG.variable, [...named(name, type), [AT.location, location]]);
}

/** With their types. They go into each unit, so that they are in reach of every function and among no one's locals. */
export function coordinateEntries(isTaken: (name: string) => boolean): Entry[] {
  const unsigned = unsignedType(4);
  const members = ['x', 'y', 'z'].map((name, i) =>
    newEntry(TAG.member, [...named(name, unsigned), [AT.memberLocation, constantValue(4 * i)]]),
  );
  const attributes: [number, Value][] = [
    [AT.name, stringValue('__dim3')],
    [AT.byteSize, constantValue(BUILTIN_SIZE)],
  ];
  const dim3 = newEntry(TAG.structureType, attributes, members);
  const int = newEntry(TAG.baseType, [
    [AT.name, stringValue('int')],
    [AT.byteSize, constantValue(4)],
    [AT.encoding, constantValue(ENCODING.signed)],
  ]);
  return [
    unsigned,
    dim3,
    int,
    ...(isTaken('warpSize') ? [] : [variable('warpSize', int, WARP_SIZE_AT)]),
    ...BUILTINS.flatMap((name, i) => (isTaken(name) ? [] : variable(name, dim3, BUILTIN_SIZE * i))),
  ];
}

/**
 * gdb learns registers when it connects, and a program may open its runtime only later. It then takes `$lane` for a
 * variable of that name, and without one would make it a convenience variable that does nothing.
 */
export function focusEntries(): Entry[] {
  return FOCUS_FIELDS.flatMap(({ name, size, offset }) => {
    const type = unsignedType(size);
    return [type, variable(`$${name}`, type, offset)];
  });
}

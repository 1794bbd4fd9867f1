// Without -G a variable has only a symbol, and gdb takes the first of that name in any module. With an entry in its
// module's unit, the scope decides.
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, OP, TAG, UNTYPED_VARIABLE } from '../../../debuginfo/dwarf/constants';
import { constantValue, type Entry, newEntry, operation, stringValue } from '../../../debuginfo/dwarf/model';
import { type ElfSymbol, STT } from '../../../debuginfo/elf-format';
import { withoutFileTag } from './line-units';

/** Those of `__device__` and `__constant__` variables. */
const SECTIONS: readonly string[] = ['.nv.global', '.nv.global.init', '.nv.constant3'];
/** DW_ATE_hi_user. gdb asks for a cast where it does not know the encoding. Without a type it would assume `int`. */
const UNKNOWN_ENCODING = 0xff;

function isVariable({ type, name, value, section }: ElfSymbol, code: CodeObject): boolean {
  const holder = code.elf.sections()[section];
  if (type !== STT.object || !holder || !SECTIONS.includes(holder.name) || name.startsWith('$')) return false;
  // Until it is loaded its value is an offset. The section's address does not tell: only the first batch has that.
  return value > holder.size;
}

const unknownType = (size: number): Entry =>
  newEntry(TAG.baseType, [
    [AT.name, stringValue('<data variable, no debug info>')],
    [AT.byteSize, constantValue(size)],
    [AT.encoding, constantValue(UNKNOWN_ENCODING)],
  ]);

/** Named by their symbols, as nvcc does under -G. Their types are in no unit. */
export function untypedVariables(code: CodeObject): Entry[] {
  const types = new Map<number, Entry>();
  return code.symbols().flatMap((symbol) => {
    if (!isVariable(symbol, code)) return [];
    const type = types.get(symbol.size) ?? unknownType(symbol.size);
    types.set(symbol.size, type);
    return newEntry(UNTYPED_VARIABLE, [
      [AT.name, stringValue(withoutFileTag(symbol.name))],
      [AT.type, { kind: 'reference', value: type }],
      [AT.location, { kind: 'expression', value: [operation(OP.addr, symbol.value)] }],
    ]);
  });
}

// What newer compilers write, in the terms that clients and the server know.
import { AT, LANGUAGE_CPLUSPLUS_14, LANGUAGE_HIP } from '../../debuginfo/dwarf/constants';
import { attribute, constantValue, type Entry } from '../../debuginfo/dwarf/model';

function mend(entry: Entry): void {
  const { attributes } = entry;
  const space = attributes.get(AT.llvmAddressSpace);
  if (space) attributes.set(AT.addressClass, space);
  attributes.delete(AT.llvmAddressSpace);
  entry.children.forEach(mend);
}

export function completeUnits(units: Entry[]): Entry[] {
  for (const unit of units) {
    // For a language that it does not know, lldb shows no variables, and gdb mangled names.
    if (attribute(unit, AT.language, 'constant') === BigInt(LANGUAGE_HIP)) {
      unit.attributes.set(AT.language, constantValue(LANGUAGE_CPLUSPLUS_14));
    }
    mend(unit);
  }
  return units;
}

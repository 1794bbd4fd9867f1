// The symbol file that a running device has besides those of its modules.
import { AT, TAG } from '../../../../debuginfo/dwarf/constants';
import { writeDebugInfo } from '../../../../debuginfo/dwarf/info-writer';
import { constantValue, newEntry, stringValue } from '../../../../debuginfo/dwarf/model';
import { SHF, STB, STT } from '../../../../debuginfo/elf-format';
import { writeElf } from '../../../../debuginfo/elf-writer';
import { focusEntries } from '../builtins';
import { frameTable } from '../symbol-file';
import { END_OF_KERNEL, STEPPING_HOOK } from '../windows';
import { ModuleGroup } from './module-group';

const LANGUAGE_C99 = 0x0c;
const SIZE = 16;

function write(): Buffer {
  // A caller is looked up by its return address less one.
  const start = END_OF_KERNEL - 1n;
  const functions = new Map([
    ['<end of kernel>', start],
    ['_Unwind_DebugHook', STEPPING_HOOK],
  ]);
  const unit = newEntry(
    TAG.compileUnit,
    [
      [AT.name, stringValue('device lanes')],
      [AT.language, constantValue(LANGUAGE_C99)],
    ],
    focusEntries(),
  );
  const debug = writeDebugInfo([unit]).set(
    '.debug_frame',
    frameTable([{ start, end: start + BigInt(SIZE), isOutermost: true }]),
  );
  return writeElf(
    [
      { name: '.text', flags: SHF.alloc | SHF.execute, address: start, content: Number(STEPPING_HOOK - start) + SIZE },
      ...[...debug].flatMap(([name, content]) => (content.length > 0 ? { name, flags: 0, address: 0n, content } : [])),
    ],
    [...functions].map(([name, value]) => ({
      name,
      value,
      size: SIZE,
      type: STT.function,
      binding: STB.global,
      other: 0,
      section: 1,
    })),
  );
}

export function runtimeFile(): ModuleGroup {
  return ModuleGroup.ofFile('device-runtime', write());
}

// A symbol file for device code that a host file carries and the runtime has not loaded yet. gdb moves a breakpoint to
// the next line that has code, and refuses a condition whose names it does not know. With the preview it finds the
// kernel's own line, its variables and its coordinates. That code is at addresses where nothing ever runs.
import { closeSync, openSync } from 'node:fs';
import { encodeOsText } from '../../../bytes/os-text';
import { CodeObject, rangeOf, type UnitCompleter } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import type { Entry } from '../../../debuginfo/dwarf/model';
import { ElfFile, fileSource } from '../../../debuginfo/elf-file';
import { SHF } from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';
import type { EmbeddedCode } from '../../../plugins/api';
import { errnoOf } from '../../target/errors';
import { type SymbolFilePart, writeSymbolFile } from './symbol-file';
import { translateDwarf } from './translate-dwarf';
import { PREVIEWS } from './windows';

/** Of debug information. It is translated while gdb waits for one answer, at some 2 MiB a second, and gdb waits 6 s. */
const MAX_PREVIEW_WEIGHT = 4 << 20;
/** Unpacking a byte of a module costs this much less than translating one. */
const UNPACKING_SHARE = 32;
const PAGE = 4096n;

export interface Preview {
  /** Absent if no module has lines. */
  readonly bytes?: Buffer;
  /** Where the next one may start. */
  readonly end: bigint;
  /** What is left of the weight that was allowed. Below 0, modules have been left out. */
  readonly allowance: number;
}

/** So that the host's copy of a variable is found first, outside the kernel. */
function makeLocal(scope: Entry): void {
  for (const child of scope.children) {
    if (child.tag === TAG.namespace) makeLocal(child);
    if (child.tag === TAG.variable) child.attributes.delete(AT.external);
  }
}

/** Nothing is ever read there, and mending them is half of the work. */
function dropLocations(entry: Entry): void {
  entry.attributes.delete(AT.location);
  entry.children.forEach(dropLocations);
}

function partOf(code: CodeObject, bias: bigint): SymbolFilePart {
  const isCode = (address: bigint): boolean => code.isCode(address);
  const units = translateDwarf(code.units(), { bias, isCode, locationsOf: () => [], staticAddress: () => [] });
  units.forEach(makeLocal);
  return { code, bias, units, outermost: new Set(), has: ({ flags }) => (flags & SHF.execute) !== 0 };
}

/** Throws FormatError. */
export function writePreview(
  embedded: EmbeddedCode,
  section: Buffer,
  start = PREVIEWS.start,
  allowed = MAX_PREVIEW_WEIGHT,
): Preview {
  const complete: UnitCompleter = (units, code) => {
    units.forEach(dropLocations);
    return embedded.completeUnits?.(units, code) ?? units;
  };
  const parts: SymbolFilePart[] = [];
  let [end, allowance] = [start, allowed];
  for (const image of embedded.modules(section)) {
    const code = new CodeObject(image, complete);
    const hasLines = code.elf.section('.debug_line') !== undefined;
    allowance -= image.length / UNPACKING_SHARE + (hasLines ? code.weight : 0);
    if (allowance < 0) break;
    if (!hasLines) continue;
    const bias = end;
    for (const range of code.codeSections.map(rangeOf)) if (bias + range.end > end) end = bias + range.end;
    end += PAGE - (end % PAGE);
    parts.push(partOf(code, bias));
  }
  if (end > PREVIEWS.end) throw new FormatError('no addresses are left for it');
  return { bytes: parts.length > 0 ? writeSymbolFile(parts) : undefined, end, allowance };
}

/** Nothing for a file that cannot be read. The server says why once the program runs. */
export function previewOfProgram(embedded: EmbeddedCode, path: string): Buffer | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(encodeOsText(path), 'r');
    const elf = new ElfFile(fileSource(fd));
    const section = elf.section('.debug_line') && elf.section(embedded.section);
    return section && writePreview(embedded, elf.data(section)).bytes;
  } catch (error) {
    if (error instanceof FormatError || errnoOf(error)) return undefined;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

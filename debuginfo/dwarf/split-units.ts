// Split DWARF 5: a file has only a skeleton of each unit, with its lines and addresses, and the rest is in a .dwo file.
import { closeSync, constants, openSync } from 'node:fs';
import { resolve } from 'node:path';
import { ByteReader } from '../byte-reader';
import { ElfFile, fileSource } from '../elf-file';
import { FormatError } from '../errors';
import { AT, FORM } from './constants';
import { readAttributes } from './entry-layout';
import { readDebugInfo } from './info-reader';
import { attribute, type Entry } from './model';
import type { DwarfSections, RawValue } from './unit';
import { readAbbreviations, readUnitHeader } from './unit-header';

const FROM_SKELETON = [AT.statementList, AT.lowPc, AT.highPc, AT.ranges, AT.compilationDirectory];
/** A split unit's tables start after their headers, which have a length and then so many bytes. */
const TABLE_HEADERS = [
  [AT.stringOffsetsBase, 4],
  [AT.rangeListsBase, 8],
  [AT.locationListsBase, 8],
] as const;

/** The header of one of the file's units, and the attributes of its first entry. */
function readStart(sections: DwarfSections, index: number) {
  const reader = new ByteReader(sections('.debug_info'));
  for (let i = 0; i < index; i++) reader.unit();
  const { body, offsetSize } = reader.unit();
  const { encoding, abbreviations, splitId } = readUnitHeader(body, offsetSize);
  const abbreviation = readAbbreviations(new ByteReader(sections('.debug_abbrev'), abbreviations)).get(body.uleb());
  return { splitId, offsetSize, values: abbreviation && readAttributes(body, abbreviation, encoding) };
}

function readDwoSections(path: string, checkFits: SizeCheck): Map<string, Buffer> {
  let fd: number;
  try {
    // The name may lead to a pipe.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (error) {
    throw new FormatError(`it cannot be opened (${(error as NodeJS.ErrnoException).code})`);
  }
  try {
    const elf = new ElfFile(fileSource(fd));
    const sections = elf.sections().filter(({ name }) => name.endsWith('.dwo'));
    for (const section of sections) checkFits(section.name, elf.dataSize(section));
    return new Map(sections.map((section) => [section.name, elf.data(section)]));
  } catch (error) {
    throw error instanceof FormatError ? error : new FormatError('it cannot be read');
  } finally {
    closeSync(fd);
  }
}

type SizeCheck = (name: string, size: number) => void;

/** Reads each file once, so that a rebuild changes nothing under a client that has been told what was in it. */
export class DwoFiles {
  private readonly known = new Map<string, Map<string, Buffer> | FormatError>();

  constructor(private readonly checkFits: SizeCheck) {}

  /** Throws FormatError. */
  sectionsOf(path: string): Map<string, Buffer> {
    let found = this.known.get(path);
    try {
      found ??= readDwoSections(path, this.checkFits);
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      found = error;
    }
    this.known.set(path, found);
    if (found instanceof FormatError) throw found;
    return found;
  }
}

/** The whole unit of which `skeleton`, the file's unit number `index`, is the skeleton. Throws FormatError. */
export function readSplitUnit(
  sections: DwarfSections,
  skeleton: Entry,
  index: number,
  file: string,
  files: DwoFiles,
): Entry {
  const { splitId, offsetSize, values = new Map<number, RawValue>() } = readStart(sections, index);
  if (splitId === undefined) throw new FormatError('only a file of DWARF 5 can be read');
  const dwo = files.sectionsOf(resolve(attribute(skeleton, AT.compilationDirectory, 'string') ?? '', file));
  for (const [name, size] of TABLE_HEADERS)
    values.set(name, { form: FORM.sectionOffset, value: BigInt((offsetSize === 8 ? 12 : 4) + size) });
  const split: DwarfSections = Object.assign(
    (name: string) => (name === '.debug_addr' ? sections(name) : (dwo.get(`${name}.dwo`) ?? Buffer.alloc(0))),
    { skeleton: values },
  );
  const [unit] = readStart(split, 0).splitId === splitId ? readDebugInfo(split) : [];
  if (!unit) throw new FormatError('it is from another build');
  for (const [name, value] of skeleton.attributes)
    if (FROM_SKELETON.some((each) => each === name)) unit.attributes.set(name, value);
  return unit;
}

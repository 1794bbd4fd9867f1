// A live process's memory as a dump must treat it: what may be read, and what has never been touched.
import { closeSync, constants, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { decodeOsText, encodeOsText } from '../../../../bytes/os-text';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { MAGIC } from '../../../../debuginfo/elf-format';
import { RangeTable } from '../../../../debuginfo/range-table';
import { DELETED_SUFFIX, type Mapping, parseMappings } from '../../../linux/mappings';
import { errnoOf, unlessGone } from '../../../target/errors';
import type { Memory } from '../../../target/target';
import { PAGE } from '../format/linux-notes';

export interface Area extends Mapping {
  /** Readable, and neither a device's registers nor marked with MADV_DONTDUMP. */
  readonly isDumpable: boolean;
  /** Whether it has pages that no file has. */
  readonly hasOwnPages: boolean;
  /** Whether a page that is neither in memory nor swapped out holds zeros. */
  readonly isAnonymous: boolean;
}

const NOTHING = Buffer.alloc(0);

export const sizeOf = ({ start, end }: Range): number => Number(end - start);

export function overlap(a: Range, b: Range): Range | undefined {
  const [start, end] = [(a.start > b.start ? a : b).start, (a.end < b.end ? a : b).end];
  return start < end ? { start, end } : undefined;
}

export function wholePages({ start, end }: Range): Range {
  const mask = BigInt(PAGE - 1);
  return { start: start < 0n ? 0n : start & ~mask, end: (end + mask) & ~mask };
}

function parseArea(text: string): Area[] {
  const flags = /^VmFlags:(.*)/m.exec(text)?.[1]?.split(' ') ?? [];
  return parseMappings(text).map((mapping) => ({
    ...mapping,
    isDumpable: flags.includes('rd') && !flags.some((flag) => ['dd', 'io', 'pf'].includes(flag)),
    hasOwnPages: /^(Anonymous|Swap): +[1-9]/m.test(text),
    // With `um` the program itself fills missing pages in, through userfaultfd. System V memory has its id for an inode.
    isAnonymous: mapping.inode === 0 && !mapping.isShared && mapping.name !== '[vdso]' && !flags.includes('um'),
  }));
}

export class AddressSpace {
  readonly areas: RangeTable<Area>;
  /** The text of /proc/PID/maps. */
  readonly maps: string;
  /** The first page of each mapped program or library. */
  readonly elfHeaders = new Map<Area, Buffer>();
  private readonly elfFiles = new Set<string>();

  /** The leader's own files go blank if it exits before the other threads. */
  readonly directory: string;

  /** `tid` is a thread that lives. */
  constructor(
    private readonly memory: Memory,
    private readonly pid: number,
    readonly tid: number,
  ) {
    this.directory = `/proc/${tid}`;
    const entries = decodeOsText(readFileSync(`${this.directory}/smaps`)).split(/(?<=\n)(?=[\da-f]+-)/);
    const areas = entries.flatMap(parseArea);
    this.areas = new RangeTable(areas);
    this.maps = entries.map((entry) => entry.slice(0, entry.indexOf('\n') + 1)).join('');
    const files = areas.filter(({ inode, isShared }) => inode !== 0 && !isShared);
    const withCode = new Set(files.filter(({ permissions }) => permissions.includes('x')).map(fileKey));
    for (const area of files.filter(
      (each) => each.fileOffset === 0 && each.isDumpable && withCode.has(fileKey(each)),
    )) {
      const header = Buffer.from(this.read(area.start, PAGE));
      if (!header.subarray(0, MAGIC.length).equals(MAGIC)) continue;
      this.elfHeaders.set(area, header);
      this.elfFiles.add(fileKey(area));
    }
  }

  /** Whether it is a part of a program or a library, whose unchanged pages a debugger takes from the file. */
  isOfElfFile(area: Area): boolean {
    return !area.isShared && this.elfFiles.has(fileKey(area));
  }

  /** Whether its file has the right bytes for all of it that a dump lacks. */
  mayBeReadFromFile(area: Area): boolean {
    return this.isOfElfFile(area) && (area.isDumpable || !area.hasOwnPages);
  }

  /** Without breakpoints. It is short or empty where the memory ends, and valid until the next read. */
  read(address: bigint, length: number): Buffer {
    return unlessGone(() => this.memory.read({ pid: this.pid }, address, length)) ?? NOTHING;
  }

  /** Undefined where the file has no path and we lack CAP_CHECKPOINT_RESTORE. */
  openFileOf({ start, end, name = '', inode }: Area): number | undefined {
    const link = `${this.directory}/map_files/${start.toString(16)}-${end.toString(16)}`;
    for (const path of [link, ...(name.endsWith(DELETED_SUFFIX) ? [] : [`${this.directory}/root${name}`])]) {
      try {
        // Opening a device may have effects.
        if (!statSync(encodeOsText(path)).isFile()) return undefined;
        const fd = openSync(encodeOsText(path), constants.O_NONBLOCK);
        if (fstatSync(fd).ino === inode) return fd;
        closeSync(fd);
      } catch (error) {
        if (!errnoOf(error)) throw error;
      }
    }
    return undefined;
  }
}

const fileKey = ({ inode, name }: Area): string => `${inode} ${name}`;

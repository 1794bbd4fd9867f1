// The device code in a process's own files, for programs that have host and device code in one source file.
import { basename } from 'node:path';
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { ElfFile, fileSource } from '../../../debuginfo/elf-file';
import { SHT, STT } from '../../../debuginfo/elf-format';
import { countLeading } from '../../../debuginfo/range-table';
import type { EmbeddedCode } from '../../../plugins/api';
import { messageOf, unlessGone } from '../../target/errors';
import type { Host, HostFile } from '../../target/host';
import { MemoryReader } from '../../target/memory-reader';
import { wordBytes, wordValue } from '../../target/registers';
import type { Thread } from '../../target/target';
import { ModuleGroup } from '../facade/announce/module-group';
import type { ModuleNews } from '../facade/announce/module-news';
import { writePreview } from '../facade/preview';
import type { PluginSession } from '../plugin-session';
import { keyOf } from './module-variables';
import { dataRanges, findPlaceholders, type Original, type Placeholder } from './placeholders';

/** `finish` from this deep in the runtime still finds its way back to a stub. */
const SEARCHED_STACK = 256 << 10;
/** A client may have debug information that we do not find. But a vendor's library takes too long to unpack on that chance. */
const QUICKLY_UNPACKED = 8 << 20;

/** A host file with one vendor's code in it. */
interface Carrier {
  readonly file: HostFile;
  readonly session: PluginSession;
  readonly embedded: EmbeddedCode;
  readonly stubs: readonly Range[];
  /** Where it may have placeholders that a client can name. They are sought when one of these is first read. */
  readonly data: readonly Range[];
  placeholders?: readonly Placeholder[];
  /** Only with lines of its own can a host file attract a breakpoint that is meant for a kernel. */
  needsPreview: boolean;
  preview?: ModuleGroup;
}

export interface KnownPlaceholder extends Placeholder {
  readonly session: PluginSession;
}

const isSame = (a: HostFile, b: HostFile): boolean => a.bias === b.bias && a.path === b.path;

export class EmbeddedFiles {
  private carriers: Carrier[] = [];
  /** The host keeps a library's record from one list to the next, so a program that opens thousands has each read once. */
  private readonly examined = new WeakSet<HostFile>();
  private freeAddress?: bigint;
  /** By `keyOf`. */
  private copies?: Map<string, number>;

  constructor(
    private readonly host: Host,
    private readonly pid: number,
    private readonly sessions: readonly PluginSession[],
    private readonly warn: (message: string) => void,
    /** For previews. */
    private readonly news?: ModuleNews,
  ) {
    this.update();
  }

  /** Whenever the program's libraries have changed. */
  update(): void {
    const files = this.host.objects(this.pid).list();
    const gone = this.carriers.filter(({ file }) => !files.some((each) => isSame(each, file)));
    for (const { preview } of gone) if (preview) this.news?.groups.delete(preview.handle);
    this.carriers = this.carriers.filter((carrier) => !gone.includes(carrier));
    this.copies = undefined;
    for (const file of files.filter((each) => !this.examined.has(each))) {
      this.examined.add(file);
      if (this.carriers.some((carrier) => isSame(carrier.file, file))) continue;
      this.carriers.push(...this.sessions.flatMap((session) => this.examine(file, session)));
    }
  }

  /** For a client that is about to read the whole list of symbol files. */
  addPreviews(): void {
    let allowance: number | undefined;
    for (const carrier of this.carriers.filter(({ needsPreview }) => needsPreview)) {
      const { file, embedded } = carrier;
      carrier.needsPreview = false;
      const preview = this.attempt(file, embedded, (elf) =>
        writePreview(embedded, elf.data(elf.section(embedded.section)), this.freeAddress, allowance),
      );
      if (!preview) continue;
      [this.freeAddress, allowance] = [preview.end, preview.allowance];
      if (allowance < 0) this.tellOfLoss(file, 'there is too much of it');
      if (!preview.bytes) continue;
      carrier.preview = ModuleGroup.ofFile(`${this.nameOf(file)}.preview`, preview.bytes);
      this.news?.groups.set(carrier.preview.handle, carrier.preview);
    }
  }

  /**
   * Whether a breakpoint is in a launch stub only because that has a kernel's name and lines. It is meant for the stub
   * if a thread is in it, or will return to that address: the client is then stepping.
   */
  isMeantForKernel(address: bigint): boolean {
    const stub = this.carriers.flatMap(({ stubs }) => stubs).find((range) => contains(range, address));
    const needsIt = (thread: Thread): unknown =>
      stub &&
      thread.pid === this.pid &&
      unlessGone(() => contains(stub, thread.registers.pc) || this.returnsTo(thread, address, stub));
    return stub !== undefined && !this.host.threads.list().some(needsIt);
  }

  placeholdersIn(address: bigint, length: number): KnownPlaceholder[] {
    const overlaps = ({ start, end }: Range): boolean => address < end && start - address < length;
    return this.carriers
      .filter(({ data }) => data.some(overlaps))
      .flatMap((carrier) => {
        const all = this.placeholdersOf(carrier);
        const count = (isBefore: (each: Placeholder) => boolean): number =>
          countLeading(all.length, (i) => isBefore(all[i] as Placeholder));
        return all
          .slice(
            count(({ end }) => end <= address),
            count(({ start }) => start - address < length),
          )
          .map((each) => ({ ...each, session: carrier.session }));
      });
  }

  /** How many of the process's variables look like this one once they are loaded, as in two copies of a library. */
  copiesOf(original: Original): number {
    if (!this.copies) {
      this.copies = new Map();
      const lists = new Set(
        this.carriers.flatMap((each) => this.placeholdersOf(each)).map(({ originals }) => originals),
      );
      for (const key of [...new Set([...lists].flat())].map(keyOf))
        this.copies.set(key, (this.copies.get(key) ?? 0) + 1);
    }
    return this.copies.get(keyOf(original)) ?? 1;
  }

  private placeholdersOf(carrier: Carrier): readonly Placeholder[] {
    const { file, embedded, data } = carrier;
    const reader = new MemoryReader(this.host.memory, { pid: this.pid });
    const find = (elf: ElfFile): Placeholder[] =>
      this.withSymbols(file, elf, (symbolFile) =>
        findPlaceholders(elf, symbolFile, file.bias, embedded, (at) => reader.word(at)),
      );
    carrier.placeholders ??= (data.length > 0 && this.attempt(file, embedded, find)) || [];
    return carrier.placeholders;
  }

  /** `look` gets the separate debug file of a file that has been stripped, and else the file itself. */
  private withSymbols<T extends object>(file: HostFile, elf: ElfFile, look: (symbolFile: ElfFile) => T): T {
    const isWhole = elf.section('.debug_line') && elf.sectionOfType(SHT.symtab);
    const lookInto = (fd: number): T | undefined => {
      const debugFile = new ElfFile(fileSource(fd));
      return debugFile.sectionOfType(SHT.symtab) && look(debugFile);
    };
    return (isWhole ? undefined : this.host.objects(this.pid).inspectDebugFile(file, lookInto)) ?? look(elf);
  }

  /** The stub's own address is on stacks too, as the name of its kernel. */
  private returnsTo({ registers }: Thread, address: bigint, stub: Range): boolean {
    const stackPointer = address === stub.start ? undefined : registers.read('rsp');
    const stack = stackPointer && this.host.memory.read({ pid: this.pid }, wordValue(stackPointer), SEARCHED_STACK);
    return stack?.includes(wordBytes(address)) ?? false;
  }

  private examine(file: HostFile, session: PluginSession): Carrier[] {
    const { embedded } = session.plugin;
    if (!embedded) return [];
    const look = (elf: ElfFile, symbolFile: ElfFile): Carrier[] => {
      const functions = symbolFile.symbols().filter(({ type, section }) => type === STT.function && section !== 0);
      const stubs = embedded
        .launchStubs(functions)
        .map(({ value, size }) => ({ start: file.bias + value, end: file.bias + value + BigInt(size) }));
      const hasLines = symbolFile.section('.debug_line') !== undefined;
      const isUsers = hasLines || file.path === '' || elf.section('.gnu_debuglink') !== undefined;
      const mayBeNamed = isUsers || elf.dataSize(elf.section(embedded.section)) <= QUICKLY_UNPACKED;
      const data = mayBeNamed ? dataRanges(elf, file.bias) : [];
      return [{ file, session, embedded, stubs, data, needsPreview: hasLines }];
    };
    return (
      this.attempt(file, embedded, (elf) => this.withSymbols(file, elf, (symbolFile) => look(elf, symbolFile))) ?? []
    );
  }

  private attempt<T>(file: HostFile, { section }: EmbeddedCode, look: (elf: ElfFile) => T): T | undefined {
    return this.host.objects(this.pid).inspect(file, section, (fd) => {
      const elf = new ElfFile(fileSource(fd));
      if (!elf.section(section)) return undefined;
      try {
        return look(elf);
      } catch (error) {
        this.tellOfLoss(file, messageOf(error));
        return undefined;
      }
    });
  }

  private tellOfLoss(file: HostFile, cause: string): void {
    const loss = 'Until it is loaded, a breakpoint on one of its lines may stop in host code';
    this.warn(`${this.nameOf(file)}: not all of its device code can be shown ahead: ${cause}. ${loss}.`);
  }

  private nameOf({ path }: HostFile): string {
    return basename(path || this.host.loader.executable(this.pid));
  }
}

// The device code in a process's own files, for programs that have host and device code in one source file.
import { basename } from 'node:path';
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { ElfFile, fileSource } from '../../../debuginfo/elf-file';
import { STT } from '../../../debuginfo/elf-format';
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
import { dataRanges, findPlaceholders, type Placeholder } from './placeholders';

/** `finish` from this deep in the runtime still finds its way back to a stub. */
const SEARCHED_STACK = 256 << 10;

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
  /** All that nothing tells apart from it, as static variables of several files, and itself. */
  readonly namesakes: readonly Placeholder[];
}

const isSame = (a: HostFile, b: HostFile): boolean => a.bias === b.bias && a.path === b.path;

export class EmbeddedFiles {
  private carriers: Carrier[] = [];
  /** The host keeps a library's record from one list to the next, so a program that opens thousands has each read once. */
  private readonly examined = new WeakSet<HostFile>();
  private freeAddress?: bigint;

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
    if (!this.carriers.some(({ data }) => data.some(overlaps))) return [];
    const all = this.carriers.flatMap((carrier) => this.placeholdersOf(carrier));
    return this.carriers.flatMap(({ session, placeholders = [] }) =>
      placeholders.filter(overlaps).map((each) => {
        const isLike = ({ name, start, end }: Placeholder): boolean =>
          name === each.name && end - start === each.end - each.start;
        return { ...each, session, namesakes: each.pointer ? [each] : all.filter(isLike) };
      }),
    );
  }

  private placeholdersOf(carrier: Carrier): readonly Placeholder[] {
    const { file, embedded, data } = carrier;
    const reader = new MemoryReader(this.host.memory, { pid: this.pid });
    const find = (elf: ElfFile): Placeholder[] => findPlaceholders(elf, file.bias, embedded, (at) => reader.word(at));
    carrier.placeholders ??= (data.length > 0 && this.attempt(file, embedded, find)) || [];
    return carrier.placeholders;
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
    const look = (elf: ElfFile): Carrier[] => {
      const functions = elf.symbols().filter(({ type, section }) => type === STT.function && section !== 0);
      const stubs = embedded
        .launchStubs(functions)
        .map(({ value, size }) => ({ start: file.bias + value, end: file.bias + value + BigInt(size) }));
      const hasLines = elf.section('.debug_line') !== undefined;
      return [
        { file, session, embedded, stubs, data: hasLines ? dataRanges(elf, file.bias) : [], needsPreview: hasLines },
      ];
    };
    return this.attempt(file, embedded, look) ?? [];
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

// The loaded code objects, and their instructions as the compiler wrote them, without our breakpoints.
import { CodeObject, rangeOf } from '../../debuginfo/code-object';
import type { FrameRules } from '../../debuginfo/dwarf/frame-table';
import type { Range } from '../../debuginfo/dwarf/model';
import type { ElfSymbol } from '../../debuginfo/elf-format';
import { RangeTable } from '../../debuginfo/range-table';
import type { DeviceModule } from '../api';
import { Architecture } from './architecture';
import { fetchImage, parseUri } from './code-object-uri';
import { CODE_OBJECT } from './constants';
import type { EntryValues } from './entry-values';
import { frameRulesAt } from './frame-rules';
import { FunctionFlow } from './function-flow';
import type { GpuProcess } from './gpu-process';
import { type Instruction, parseInstruction } from './instruction';
import { isVector, PART_SIZE } from './registers';

const ELF_FLAGS_AT = 48;
const DESCRIPTOR = { suffix: '.kd', propertiesAt: 56, hasScratchBuffer: 1 << 0, isWave32: 1 << 10 };

const namesBySymbols = new WeakMap<readonly ElfSymbol[], Set<string>>();

/** A kernel is a function that has a descriptor. */
export function isKernel(name: string, code: CodeObject): boolean {
  const symbols = code.symbols();
  const names = namesBySymbols.get(symbols) ?? new Set(symbols.map((symbol) => symbol.name));
  namesBySymbols.set(symbols, names);
  return names.has(name + DESCRIPTOR.suffix);
}

/** How a code object's functions use the stack. */
export interface StackModel {
  readonly lanes: number;
  /** The stack and frame pointers count bytes of the whole wave, and not of one lane. */
  readonly isScaled: boolean;
}

export class Module implements DeviceModule {
  readonly architecture: Architecture;
  private readonly code: CodeObject;
  private readonly functions = new Map<bigint, readonly Instruction[]>();
  /** Thousands of waves may be at one pc. */
  private readonly positions = new Map<bigint, { instructions: readonly Instruction[]; end: number }>();
  private readonly flows = new Map<readonly Instruction[], FunctionFlow>();
  private readonly rules = new Map<bigint, FrameRules | undefined>();
  private cachedModel?: StackModel;

  constructor(
    process: Pick<GpuProcess, 'api'>,
    readonly id: number,
    readonly name: string,
    readonly image: Buffer,
    readonly bias: bigint,
  ) {
    this.code = new CodeObject(image);
    this.architecture = Architecture.ofElf(process.api, image.readUInt32LE(ELF_FLAGS_AT));
  }

  /** From a kernel's descriptor. The compiler makes the same choice for a whole code object. */
  get stackModel(): StackModel {
    if (this.cachedModel) return this.cachedModel;
    const symbol = this.code.symbols().find(({ name }) => name.endsWith(DESCRIPTOR.suffix));
    const section = symbol && this.code.elf.sections()[symbol.section];
    const at = section ? Number(symbol.value - section.address) + DESCRIPTOR.propertiesAt : 0;
    const properties = Buffer.concat([this.code.elf.data(section).subarray(at)], 2).readUInt16LE();
    this.cachedModel = {
      lanes: properties & DESCRIPTOR.isWave32 ? 32 : 64,
      isScaled: (properties & DESCRIPTOR.hasScratchBuffer) !== 0,
    };
    return this.cachedModel;
  }

  codeRanges(): Range[] {
    return this.code.codeSections
      .map(rangeOf)
      .map(({ start, end }) => ({ start: start + this.bias, end: end + this.bias }));
  }

  holds(address: bigint): boolean {
    return this.code.isCode(address - this.bias);
  }

  bytesOf({ address, size }: Pick<Instruction, 'address' | 'size'>): Buffer {
    return this.code.bytesFrom(address - this.bias).subarray(0, size);
  }

  /** The whole function around `pc`. Empty without a symbol for it. */
  functionAt(pc: bigint): readonly Instruction[] {
    const symbol = this.code.functionSymbolAt(pc - this.bias);
    if (!symbol) return [];
    const known = this.functions.get(symbol.value);
    if (known) return known;
    const bytes = this.code.bytesFrom(symbol.value).subarray(0, Number(symbol.size));
    const instructions: Instruction[] = [];
    for (let at = 0; at < bytes.length; ) {
      const address = this.bias + symbol.value + BigInt(at);
      const { size = this.architecture.instructionAlignment, text = '' } =
        this.architecture.disassemble(address, bytes.subarray(at)) ?? {};
      instructions.push(parseInstruction(address, size, text));
      at += size;
    }
    this.functions.set(symbol.value, instructions);
    return instructions;
  }

  /** Where the caller's registers are at `pc`. */
  valuesAt(pc: bigint): EntryValues | undefined {
    return this.flowAt(pc)?.valuesAt(pc);
  }

  flowAt(pc: bigint): FunctionFlow | undefined {
    const instructions = this.functionAt(pc);
    // An instruction that cannot be read may do anything, and its size is a guess.
    if (instructions.length === 0 || instructions.some(({ mnemonic }) => !mnemonic)) return undefined;
    const flow = this.flows.get(instructions) ?? new FunctionFlow(instructions, this.stackModel);
    this.flows.set(instructions, flow);
    return flow;
  }

  /** `stated` are the compiler's own rules for `pc`. */
  rulesAt(pc: bigint, stated?: FrameRules): FrameRules | undefined {
    if (!this.rules.has(pc)) this.rules.set(pc, frameRulesAt(this, pc, stated));
    return this.rules.get(pc);
  }

  /** A vector register has a DWARF number for each size of wave. -1 for a register that has none. */
  registerNumber(name: string): number {
    const { lanes } = this.stackModel;
    const fits = (size: number): boolean =>
      size === (isVector(name) ? lanes * PART_SIZE : name === 'vcc' ? lanes / 8 : size);
    const candidates = this.architecture.registersByName.get(name) ?? [];
    return candidates.find(({ dwarf, size }) => dwarf !== undefined && fits(size))?.dwarf ?? -1;
  }

  /** Up to `count` instructions that end with the one at `pc`, which comes first. */
  lookBack(pc: bigint, count: number): Instruction[] {
    let position = this.positions.get(pc);
    if (!position) {
      const instructions = this.functionAt(pc);
      position = { instructions, end: instructions.findIndex(({ address }) => address === pc) + 1 };
      this.positions.set(pc, position);
    }
    return position.instructions.slice(Math.max(0, position.end - count), position.end).reverse();
  }
}

export class Modules {
  /** By the library's handle. One that cannot be read is undefined. */
  private readonly byId = new Map<number, Module | undefined>();
  private readonly places = new RangeTable<Range & { readonly module: Module }>();

  constructor(
    private readonly process: Pick<GpuProcess, 'api' | 'handle' | 'read' | 'findFile'>,
    private readonly warn: (message: string) => void,
  ) {}

  all(): Module[] {
    return [...this.byId.values()].filter((module) => module !== undefined);
  }

  at(address: bigint): Module | undefined {
    return this.places.at(address)?.module;
  }

  refresh(): { added: Module[]; removed: Module[] } {
    const listed = new Set(this.process.api.list('process_code_object_list', this.process.handle));
    const removed = this.all().filter(({ id }) => !listed.has(id));
    for (const id of this.byId.keys()) if (!listed.has(id)) this.byId.delete(id);
    const fresh = [...listed].filter((id) => !this.byId.has(id));
    for (const id of fresh) this.byId.set(id, this.load(id));
    const added = fresh.flatMap((id) => this.byId.get(id) ?? []);
    for (const module of removed) {
      for (const { start } of module.codeRanges()) this.places.remove(start, (place) => place.module === module);
    }
    for (const module of added) this.place(module);
    return { added, removed };
  }

  /** For a code object that the library does not know of. */
  adopt(name: string, image: Buffer, bias: bigint): void {
    const module = new Module(this.process, this.byId.size + 1, name, image, bias);
    this.byId.set(module.id, module);
    this.place(module);
  }

  private place(module: Module): void {
    for (const range of module.codeRanges()) this.places.add({ ...range, module });
  }

  private load(id: number): Module | undefined {
    const { process } = this;
    const uri = process.api.text('code_object', id, CODE_OBJECT.uri);
    const bias = BigInt.asIntN(64, process.api.word('code_object', id, CODE_OBJECT.bias));
    try {
      const place = parseUri(uri);
      const moved = place.kind === 'file' ? { ...place, path: process.findFile?.(place.path) ?? place.path } : place;
      const { name, image } = fetchImage(moved, (address, length) => process.read(address, length));
      return new Module(process, id, name, image, bias);
    } catch (error) {
      if (process.api.failure) throw error;
      this.warn(`cannot read code object ${uri}: ${(error as Error).message}`);
      return undefined;
    }
  }
}

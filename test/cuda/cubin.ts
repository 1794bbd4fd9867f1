// Does to a cubin what the driver does when it loads one, and finds instructions in it.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import type { Section } from '../../debuginfo/elf-format';
import { placeCubin } from '../../plugins/cuda/cubin/place';
import { CACHE, ROOT } from '../support/paths';

export const FIXTURES = join(ROOT, 'test/cuda/fixtures');
export const KERNELS = join(FIXTURES, 'kernels.cu');
/** Where plugins/cuda/fetch.sh puts cuda-gdb and nvdisasm. */
export const CUDA_TOOLS = join(CACHE, 'cuda/bin');

/** The low 12 bits of an instruction. */
export const OPCODES = {
  call: [0x943, 0x944],
  load: [0x980, 0x981, 0x381],
  barrier: [0xb1d],
  exit: [0x94d],
  return: [0x950],
};

/** R_CUDA_ABS47_34 and R_CUDA_ABS55_16_34, which put a call's target, in words, into the instruction. */
const CALL_RELOCATIONS: Record<number, (words: bigint) => bigint> = {
  58: (words) => words << 34n,
  75: (words) => ((words >> 8n) << 34n) | ((words & 255n) << 16n),
};

function present<T>(value: T | undefined): T {
  if (value === undefined) throw new Error('the cubin lacks something that the tests rely on');
  return value;
}

export interface PathStep {
  name: string;
  pc: bigint;
  opcode: number;
  /** Return addresses, innermost first. */
  calls: bigint[];
}

export class Cubin {
  readonly image: Buffer;
  readonly sm: number;
  /** The module's variables. */
  readonly data: { address: bigint; bytes: Buffer }[] = [];
  private readonly elf: ElfFile;

  /** Code for which `isLoaded` is false stays at 0, as under lazy loading. */
  constructor(name: string, base = 0x7ff0_0000_0000n, isLoaded = (_section: string) => true) {
    const isData = (section: string) => /^\.nv\.(global|constant[1-9])/.test(section);
    const isPlaced = ({ name: section }: Section) =>
      section.startsWith('.text.') ? isLoaded(section) : isData(section);
    const image = placeCubin(readFileSync(resolve(FIXTURES, `${name}.cubin`)), base, isPlaced, 0x1000);
    for (const { name: section, address, offset, size } of new ElfFile(bufferSource(image)).sections()) {
      if (isData(section)) this.data.push({ address, bytes: image.subarray(offset, offset + size) });
    }
    this.image = image;
    this.sm = image.readUInt8(49);
    this.elf = new ElfFile(bufferSource(image));
    this.relocateCalls();
  }

  private relocateCalls(): void {
    const { elf } = this;
    const [sections, symbols] = [elf.sections(), elf.symbols()];
    for (const section of sections.filter(({ name }) => /^\.rela?\.text/.test(name))) {
      const [entries, code] = [elf.data(section), elf.data(sections[section.info])];
      for (let at = 0; at < entries.length; at += section.name.startsWith('.rela') ? 24 : 16) {
        const encode = CALL_RELOCATIONS[entries.readUInt32LE(at + 8)];
        if (!encode) continue;
        const [offset, bits] = [
          entries.readUInt32LE(at),
          encode(present(symbols[entries.readUInt32LE(at + 12) - 1]).value / 4n),
        ];
        for (const half of [0, 8])
          code.writeBigUInt64LE(
            code.readBigUInt64LE(offset + half) | BigInt.asUintN(64, bits >> BigInt(8 * half)),
            offset + half,
          );
      }
    }
  }

  /** Where a kernel's parameters and its first shared variable start. */
  get layout() {
    if (this.sm >= 100) return { parameters: 0x380, shared: 0x400 };
    return this.sm >= 90 ? { parameters: 0x210, shared: 0x400 } : { parameters: 0x160, shared: 0 };
  }

  section(name: string): Buffer {
    return this.elf.data(this.elf.section(name));
  }

  /** Those of a function, by its name in the source. */
  instructions(name: string): { pc: bigint; opcode: number }[] {
    const functions = this.elf.symbols().filter(({ type }) => type === 2);
    const own = present(
      functions.find((symbol) => symbol.name === name || symbol.name.includes(`_Z${name.length}${name}`)),
    );
    const section = present(this.elf.sections()[own.section]);
    const code = this.elf.data(section).subarray(Number(own.value - section.address));
    const all = Array.from({ length: own.size / 16 }, (_, i) => ({
      pc: own.value + BigInt(16 * i),
      opcode: code.readUInt16LE(16 * i) & 0xfff,
    }));
    const next = all.findIndex(({ pc }, i) => i > 0 && functions.some(({ value }) => value === pc));
    return next < 0 ? all : all.slice(0, next);
  }

  address(variable: string): bigint {
    return present(this.elf.symbols().find(({ name }) => name === variable)).value;
  }

  entry(name: string): bigint {
    return present(this.instructions(name)[0]).pc;
  }

  find(name: string, kind: keyof typeof OPCODES): bigint[] {
    return this.instructions(name).flatMap(({ pc, opcode }) => (OPCODES[kind].includes(opcode) ? pc : []));
  }

  /** A lane's way through `nested`: straight through each function and into each call, as if no branch were taken. */
  path([name = '', ...callees]: string[] = ['nested', 'middle', 'leaf'], calls: bigint[] = []): PathStep[] {
    const last = present([...this.find(name, 'return'), ...this.find(name, 'exit')][0]);
    return this.instructions(name)
      .filter(({ pc }) => pc <= last)
      .flatMap(({ pc, opcode }) => [
        { name, pc, opcode, calls },
        ...(OPCODES.call.includes(opcode) ? this.path(callees, [pc + 16n, ...calls]) : []),
      ]);
  }

  /** The return addresses of a lane in `leaf`, innermost first. */
  get leafCalls(): bigint[] {
    return ['middle', 'nested'].map((name) => present(this.find(name, 'call')[0]) + 16n);
  }
}

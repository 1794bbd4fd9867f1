// Writes CUDA core dumps around real cubins, in the layout of NVIDIA's cudacoredump.h. No GPU has had a part in them.
import { closeSync, ftruncateSync, openSync, writeSync } from 'node:fs';
import { ByteWriter, StringTable } from '../../debuginfo/byte-writer';
import type { Cubin } from './cubin';

export const WINDOWS = { shared: 0x7fe0_0000_0000n, local: 0x7fe0_0100_0000n };
export const STACK = { start: 0xfffd00, size: 0x300, pointer: 0xfffd40 };
export const HEAP = 0x7fd0_0000_0000n;
export const BIAS = 5;

export interface WarpState {
  pc: bigint;
  calls?: bigint[];
  exception?: number;
  errorPc?: bigint;
  /** The lanes that exist. */
  lanes?: number[];
  /** Those that are not active, with their pcs. */
  diverged?: Record<number, bigint>;
  registers?: Record<number, number>;
  /** Words of local memory, by address. */
  stack?: Record<number, number>;
}

export interface GpuState {
  cubin: Cubin;
  /** More modules, in which no warp is. */
  others?: Cubin[];
  kernel?: string;
  /** Blocks of warps. */
  blocks: WarpState[][];
  sms?: number;
  /** In blocks. */
  clusterSize?: number;
  exitedFault?: { exception: number; pc: bigint };
}

export interface DumpOptions {
  heapSize?: number;
  /** Before the sections' contents, where a dump that is cut short keeps it. */
  tableFirst?: boolean;
}

/** Distinct for each place and owner, and a plausible half of a double. */
export const pattern = (owner: number, index: number) => 0x40000000 + ((owner * 7919 + index * 104729) % 0xfffff);
export const words = (count: number, word: (i: number) => number) =>
  Buffer.from(Uint32Array.from({ length: count }, (_, i) => word(i)).buffer);

/** Numbers take 4 bytes, and bigints 8. */
export function record(size: number, ...fields: (number | bigint)[]): Buffer {
  const bytes = Buffer.alloc(size);
  let at = 0;
  for (const field of fields)
    at = typeof field === 'bigint' ? bytes.writeBigUInt64LE(field, at) : bytes.writeUInt32LE(field, at);
  return bytes;
}

type Parent = [table: number, row: number];

class SectionWriter {
  readonly strings = new StringTable();
  private readonly names = new StringTable();
  private readonly headers = new ByteWriter().bytes(Buffer.alloc(64));
  private readonly fd: number;
  private pending: Buffer[] = [];
  private flushed: number;
  private end: number;

  constructor(
    path: string,
    private readonly tableRoom: number,
  ) {
    this.fd = openSync(path, 'w');
    this.end = this.flushed = 64 + tableRoom;
  }

  add(name: string, type: number, [link, info]: Parent, bytes: Buffer, address = 0n, rowSize = 0): number {
    const elfType = name.endsWith('strtab') ? 3 : 0x80000000 + type;
    const [offset, size] = [BigInt(this.end), BigInt(bytes.length)];
    this.headers.bytes(
      record(64, this.names.add(name), elfType, 0n, address, offset, size, link, info, 1n, BigInt(rowSize)),
    );
    this.pending.push(bytes);
    this.end += bytes.length;
    if (this.end - this.flushed > 1 << 22) this.flush();
    return this.headers.length / 64 - 1;
  }

  table(name: string, type: number, parent: Parent, rows: Buffer[], rowSize = rows[0]?.length): number {
    return this.add(`.cudbg.${name}`, type, parent, Buffer.concat(rows), 0n, rowSize);
  }

  finish(): void {
    this.add('.strtab', 0, [0, 0], this.strings.finish());
    this.names.add('.shstrtab');
    const names = this.add('.shstrtab', 0, [0, 0], this.names.finish());
    this.flush();
    const isExtended = names >= 0xff00;
    if (isExtended) record(12, BigInt(names + 1), names).copy(this.headers.finish(), 32);
    const tableAt = this.tableRoom ? 64 : this.end;
    if (this.tableRoom && this.headers.length > this.tableRoom) throw new Error('the section table does not fit');
    writeSync(this.fd, this.headers.finish(), 0, this.headers.length, tableAt);
    const header = new ByteWriter().bytes(Buffer.from('\x7fELF\x02\x01\x01\x33\x07', 'latin1')).align(16);
    header
      .integer(4, 2)
      .integer(190, 2)
      .bytes(record(32, 1, 0n, 0n, BigInt(tableAt), 0));
    for (const half of [64, 0, 0, 64, isExtended ? 0 : names + 1, isExtended ? 0xffff : names]) header.integer(half, 2);
    writeSync(this.fd, header.finish(), 0, 64, 0);
    ftruncateSync(this.fd, Math.max(this.end, tableAt + this.headers.length));
    closeSync(this.fd);
  }

  private flush(): void {
    const bytes = Buffer.concat(this.pending);
    this.flushed += writeSync(this.fd, bytes, 0, bytes.length, this.flushed);
    this.pending = [];
  }
}

const ALL_LANES = Array.from({ length: 32 }, (_, lane) => lane);
const maskOf = (lanes: number[]) => lanes.reduce((mask, lane) => mask | (1 << lane), 0) >>> 0;
const REGISTER_COUNT = 64;

function writeWarps(
  out: SectionWriter,
  block: Parent,
  blockIndex: number,
  warps: WarpState[],
  firstSlot: number,
): void {
  const rows = warps.map(({ lanes = ALL_LANES, diverged = {}, exception, pc, errorPc = pc }, i) => {
    const active = maskOf(lanes.filter((lane) => !(lane in diverged)));
    return record(
      64,
      exception ? errorPc : 0n,
      firstSlot + i,
      maskOf(lanes),
      active,
      0,
      exception ? 1 : 0,
      0,
      REGISTER_COUNT,
      0,
      0x500,
    );
  });
  const warpTable = out.table('wptbl', 14, block, rows);
  for (const [w, warp] of warps.entries()) {
    const { pc, calls = [], exception = 0, lanes = ALL_LANES, diverged = {}, registers, stack } = warp;
    out.add(
      '.cudbg.uregs',
      19,
      [warpTable, w],
      words(63, (i) => pattern(w, 500 + i)),
    );
    out.add(
      '.cudbg.upred',
      20,
      [warpTable, w],
      words(8, (i) => i & 1),
    );
    const laneRows = lanes.map((lane) =>
      record(56, diverged[lane] ?? pc, 0n, lane, 32 * w + lane, 0, 0, lane in diverged ? 0 : exception, calls.length),
    );
    const laneTable = out.table('lntbl', 15, [warpTable, w], laneRows);
    const backtrace = calls.map((address, level) => record(24, 0n, address, level));
    for (const [row, lane] of lanes.entries()) {
      const owner = 1024 * blockIndex + 32 * w + lane;
      const register = (i: number) => registers?.[i] ?? (i === 1 ? STACK.pointer : pattern(owner, i));
      out.add('.cudbg.regs', 5, [laneTable, row], words(REGISTER_COUNT, register));
      out.add(
        '.cudbg.pred',
        17,
        [laneTable, row],
        words(8, (i) => (lane >> i) & 1),
      );
      out.add(
        '.cudbg.local',
        3,
        [laneTable, row],
        words(STACK.size / 4, (i) => stack?.[STACK.start + 4 * i] ?? pattern(owner, 100 + i)),
        BigInt(STACK.start),
      );
      out.table('bt', 8, [laneTable, row], backtrace, 24);
    }
  }
}

function writeGpu(
  out: SectionWriter,
  device: Parent,
  { cubin, others = [], kernel = 'nested', blocks, sms = 2, clusterSize, exitedFault }: GpuState,
): void {
  const [context, module, grid] = [0x100n + BigInt(device[1]), 0x200n + BigInt(device[1]), 7n];
  const contexts = out.table('ctxtbl', 10, device, [
    record(40, context, WINDOWS.shared, WINDOWS.local, 0n, device[1], 1),
  ]);
  const cubins = [cubin, ...others];
  const modules = out.table(
    'modtbl',
    16,
    [contexts, 0],
    cubins.map((_, i) => record(8, module + BigInt(i << 16))),
  );
  for (const [row, { image }] of cubins.entries()) out.add('.cudbg.relfimg', 7, [modules, row], image);
  const sizes = [blocks.length, 1, 1, 32 * (blocks[0]?.length ?? 1), 1, 1];
  const gridRow = record(
    136,
    grid,
    context,
    0x300n,
    cubin.entry(kernel),
    module,
    0n,
    BigInt(cubin.layout.parameters),
    2,
    0,
    2,
    REGISTER_COUNT,
    ...sizes,
    ...(clusterSize ? [0, 0, clusterSize, 1, 1] : []),
  );
  out.add('.cudbg.param', 18, [out.table('gridtbl', 12, device, [gridRow]), 0], record(20, HEAP + 0x100n, HEAP, BIAS));
  const smRows = Array.from({ length: sms }, (_, sm) =>
    exitedFault && sm === 0 ? record(48, sm, 0, exitedFault.exception, 1, exitedFault.pc) : record(48, sm),
  );
  const smTable = out.table('smtbl', 11, device, smRows);
  for (let sm = 0; sm < sms; sm++) {
    const resident = [...blocks.keys()].filter((index) => index % sms === sm);
    const blockTable = out.table(
      'ctatbl',
      13,
      [smTable, sm],
      resident.map((index) =>
        record(
          56,
          grid,
          index,
          0,
          0,
          0,
          ...(clusterSize ? [Math.floor(index / clusterSize), 0, 0, 0, clusterSize, 1, 1] : []),
        ),
      ),
      56,
    );
    for (const [row, index] of resident.entries()) {
      const tile = words(64, (i) => 1000 * index + 500 + i);
      out.add('.cudbg.shared', 4, [blockTable, row], Buffer.concat([Buffer.alloc(cubin.layout.shared), tile]));
      const warps = blocks[index] ?? [];
      writeWarps(out, [blockTable, row], index, warps, row * warps.length);
    }
  }
  for (const { address, bytes } of cubins.flatMap(({ data }) => data))
    out.add('.cudbg.global', 2, [0, 0], bytes, address);
}

export function writeDump(path: string, gpus: GpuState[], { heapSize = 4096, tableFirst }: DumpOptions = {}): string {
  const out = new SectionWriter(path, tableFirst ? 1 << 16 : 0);
  const text = (value: string) => BigInt(out.strings.add(value));
  const rows = gpus.map(({ cubin: { sm }, sms = 2 }, i) =>
    record(
      88,
      text('Synthetic GPU'),
      text('GH100'),
      text(`sm_${sm}`),
      i,
      i,
      0,
      sms,
      64,
      32,
      255,
      8,
      Math.floor(sm / 10),
      sm % 10,
      16,
      0,
      63,
      8,
    ),
  );
  const devices = out.table('devtbl', 9, [0, 0], rows);
  for (const [i, gpu] of gpus.entries()) writeGpu(out, [devices, i], gpu);
  const chunk = words(Math.min(heapSize, 1 << 24) / 4, (i) => 100 + i);
  for (let at = 0; at < heapSize; at += chunk.length) out.add('.cudbg.global', 2, [0, 0], chunk, HEAP + BigInt(at));
  out.finish();
  return path;
}

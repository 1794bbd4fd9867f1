// The notes of an ordinary x86-64 core file, as Linux and gdb's gcore write them.
import { decodeOsText, encodeOsText } from '../../../../bytes/os-text';
import { ByteReader } from '../../../../debuginfo/byte-reader';
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import type { Note } from '../../../../debuginfo/elf-notes';
import { FormatError } from '../../../../debuginfo/errors';
import { WORDS } from '../../../linux/x86-64/user-registers';
import { COMPONENT, NT_PRFPREG, NT_X86_XSTATE, type XsaveLayout } from '../../../linux/x86-64/xsave-area';

export const EM_X86_64 = 62;
export const PAGE = 4096;
const NT = { status: 1, process: 3, auxv: 6, signal: 0x53494749, files: 0x46494c45, xsaveLayout: 0x205 };
const STATUS = { signalInfo: 0, signal: 12, tid: 32, registers: 112, hasFloats: 328, size: 336 };
const PROCESS = { state: 1, user: 16, pid: 24, name: 40, command: 56, size: 136 };
const XSAVE = { legacySize: 512, enabledAt: 464, headerEnd: 576 };

type Offsets = ReadonlyMap<number, readonly [offset: number, size: number]>;

/** Intel's, which is the only one that gdb 13 and lldb know. Our cores have it on any processor. */
const STANDARD: Offsets = new Map([
  [COMPONENT.avx, [576, 256]],
  [COMPONENT.opmask, [1088, 64]],
  [COMPONENT.zmmHigh, [1152, 512]],
  [COMPONENT.highZmm, [1664, 1024]],
  [COMPONENT.protectionKeys, [2688, 8]],
]);
/** AMD's leaves no room for MPX, and so has everything after AVX this much earlier. */
const AMD_SHIFT = 256;

export interface CoreThread {
  readonly tid: number;
  /** 0 for none. */
  readonly signal: number;
  /** A `user_regs_struct`. */
  readonly general: Buffer;
  /** An XSAVE or FXSAVE area. */
  floats?: Buffer;
  signalInfo?: Buffer;
}

export interface CoreFileMapping {
  readonly start: bigint;
  readonly end: bigint;
  readonly fileOffset: number;
  readonly name: string;
}

export interface CoreProcess {
  readonly pid: number;
  readonly user: number;
  readonly name: string;
  /** The start of its command line. */
  readonly command: string;
  readonly auxv: Buffer;
  readonly files: readonly CoreFileMapping[];
  /** The one that has caused the dump comes first. */
  readonly threads: readonly CoreThread[];
}

function endOf(enabled: number, offsets: Offsets): number {
  const ends = [...offsets].map(([component, [offset, size]]) => (enabled & (1 << component) ? offset + size : 0));
  return Math.max(XSAVE.headerEnd, ...ends);
}

/** An empty area with these components, and its layout. */
export function standardXsave(enabled: number): { layout: XsaveLayout; blank(): Buffer } {
  const area = Buffer.alloc(endOf(enabled, STANDARD));
  area.writeUInt32LE(enabled, XSAVE.enabledAt);
  return { layout: { enabled, offsetOf: (each) => STANDARD.get(each)?.[0] ?? 0 }, blank: () => Buffer.from(area) };
}

/** Linux describes it from 6.12 on. Before that the size tells the two vendors' apart. */
export function xsaveLayoutOf(area: Buffer, notes: readonly Note[]): XsaveLayout {
  const claimed = area.length >= XSAVE.headerEnd ? area.readUInt32LE(XSAVE.enabledAt) : 0;
  const isAmd = area.length < endOf(claimed, STANDARD);
  const offsets = new Map(
    [...STANDARD].map(([each, [at, size]]) => [each, [at - (isAmd && each > COMPONENT.avx ? AMD_SHIFT : 0), size]]),
  ) as Map<number, [number, number]>;
  const described = notes.find(({ owner, type }) => owner === 'LINUX' && type === NT.xsaveLayout)?.content;
  for (let at = 0; described && at + 16 <= described.length; at += 16) {
    const known = offsets.get(described.readUInt32LE(at));
    if (known) known[0] = described.readUInt32LE(at + 8);
  }
  const enabled = area.length >= endOf(claimed, offsets) ? claimed : 0;
  return { enabled, offsetOf: (each) => offsets.get(each)?.[0] ?? 0 };
}

/** Each has the signal of the process, as in the kernel's cores: gdb reports that of the last. */
function statusNote({ tid, general, floats }: CoreThread, signal: number): Buffer {
  const status = Buffer.alloc(STATUS.size);
  for (const at of [STATUS.signalInfo, STATUS.signal]) status.writeUInt16LE(signal, at);
  status.writeUInt32LE(tid, STATUS.tid);
  general.copy(status, STATUS.registers);
  status.writeUInt32LE(Number(floats !== undefined), STATUS.hasFloats);
  return status;
}

function processNote({ pid, user, name, command }: CoreProcess): Buffer {
  const info = Buffer.alloc(PROCESS.size);
  info.write('T', PROCESS.state);
  info.writeUInt32LE(user, PROCESS.user);
  info.writeUInt32LE(pid, PROCESS.pid);
  encodeOsText(name).copy(info, PROCESS.name, 0, PROCESS.command - PROCESS.name - 1);
  encodeOsText(command).copy(info, PROCESS.command, 0, PROCESS.size - PROCESS.command - 1);
  return info;
}

function filesNote(files: readonly CoreFileMapping[]): Buffer {
  const out = new ByteWriter().integer(files.length, 8).integer(PAGE, 8);
  for (const { start, end, fileOffset } of files)
    for (const each of [start, end, fileOffset / PAGE]) out.integer(each, 8);
  for (const { name } of files) out.bytes(encodeOsText(name)).u8(0);
  return out.finish();
}

/** In the kernel's order: the process's notes follow the first thread's status. */
export function linuxNotes(process: CoreProcess): Note[] {
  const core = (type: number, content: Buffer | undefined): Note[] =>
    content ? [{ owner: 'CORE', type, content }] : [];
  return process.threads.flatMap((thread, i) => [
    ...core(NT.status, statusNote(thread, process.threads[0]?.signal ?? 0)),
    ...core(NT.process, i === 0 ? processNote(process) : undefined),
    ...core(NT.signal, thread.signalInfo),
    ...(i === 0 ? [...core(NT.auxv, process.auxv), ...core(NT.files, filesNote(process.files))] : []),
    ...core(NT_PRFPREG, thread.floats?.subarray(0, XSAVE.legacySize)),
    ...(thread.floats ? [{ owner: 'LINUX', type: NT_X86_XSTATE, content: thread.floats }] : []),
  ]);
}

function parseFiles(content: Buffer): CoreFileMapping[] {
  const reader = new ByteReader(content);
  const [count, pageSize] = [reader.number(8), reader.number(8)];
  const rows = reader.take(24 * count);
  const names = decodeOsText(reader.bytes()).split('\0');
  return Array.from({ length: count }, (_, i) => ({
    start: rows.unsigned(8),
    end: rows.unsigned(8),
    fileOffset: rows.number(8) * pageSize,
    name: names[i] ?? '',
  }));
}

/** Undefined for a core without host threads. */
export function parseLinuxNotes(notes: readonly Note[]): CoreProcess | undefined {
  const threads: CoreThread[] = [];
  const own = notes.filter(({ owner }) => owner === 'CORE' || owner === 'LINUX');
  for (const { type, content } of own) {
    const thread = threads.at(-1);
    if (type === NT.status) {
      if (content.length < STATUS.size) throw new FormatError("a thread's note is cut short");
      threads.push({
        tid: content.readUInt32LE(STATUS.tid),
        signal: content.readUInt16LE(STATUS.signal),
        general: content.subarray(STATUS.registers, STATUS.registers + 8 * WORDS.length),
      });
    } else if (thread && type === NT.signal) thread.signalInfo = content;
    else if (thread && (type === NT_X86_XSTATE || (type === NT_PRFPREG && !thread.floats)))
      thread.floats = content.length >= XSAVE.legacySize ? content : thread.floats;
  }
  if (!threads[0]) return undefined;
  const contentOf = (wanted: number): Buffer | undefined => own.find(({ type }) => type === wanted)?.content;
  const info = Buffer.concat([contentOf(NT.process) ?? Buffer.alloc(0)], PROCESS.size);
  const string = (start: number, end: number): string => decodeOsText(info.subarray(start, end)).split('\0')[0] ?? '';
  const files = contentOf(NT.files);
  return {
    pid: info.readUInt32LE(PROCESS.pid) || threads[0].tid,
    user: info.readUInt32LE(PROCESS.user),
    name: string(PROCESS.name, PROCESS.command),
    command: string(PROCESS.command, PROCESS.size).trimEnd(),
    auxv: contentOf(NT.auxv) ?? Buffer.alloc(0),
    files: files ? parseFiles(files) : [],
    threads,
  };
}

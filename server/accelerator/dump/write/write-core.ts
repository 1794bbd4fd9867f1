// Writes a stopped process and its devices as one core file. docs/core-format.md describes it.
import { readFileSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { decodeOsText } from '../../../../bytes/os-text';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { PROGRAM_HEADER_SIZE } from '../../../../debuginfo/elf-format';
import { encodeNotes } from '../../../../debuginfo/elf-notes';
import { byAddress, RangeTable } from '../../../../debuginfo/range-table';
import { version } from '../../../../package.json';
import { causeOf, TargetError, unlessGone } from '../../../target/errors';
import { MemoryReader } from '../../../target/memory-reader';
import type { Target, Thread } from '../../../target/target';
import { linuxNotes, PAGE } from '../format/linux-notes';
import { type Manifest, manifestNote } from '../format/manifest';
import { AddressSpace, sizeOf } from './address-space';
import { CoreOutput } from './core-output';
import { DeviceWriter, PRIVATE_BUDGET, type StoppedDevice } from './device-writer';
import { PREAMBLE_SIZE, preamble, programHeaders } from './elf-core';
import { CHUNK, copyPart, type Load } from './host-copy';
import * as selection from './host-selection';
import { Pointees, PointerFilter, Pointers } from './pointees';
import { saveThreads } from './thread-notes';

export type DumpKind = 'small' | 'full';

export interface DumpRequest {
  readonly host: Pick<Target, 'threads' | 'memory' | 'loader'>;
  readonly pid: number;
  readonly devices: readonly StoppedDevice[];
  readonly path: string;
  readonly kind: DumpKind;
  /** Wait for the disk. After a crash of the machine, blocks that had not reached it may read as zeros. */
  readonly isDurable?: boolean;
}

const [KIB, MIB] = [1 << 10, 1 << 20];
const PROGRESS_MS = 1000;
const PAUSE_MS = 50;
/** Room in the table of segments for those that unreadable pages split off. */
const SPARE_SEGMENTS = 64;
/** Of each stack and each object's data, this much is searched for pointers. */
const MAX_SEARCHED = 16 * MIB;

class CoreWriter {
  private readonly threads: Thread[];
  private readonly space: AddressSpace;
  private readonly filter: PointerFilter;
  private readonly devices: DeviceWriter[];

  constructor(
    private readonly request: DumpRequest,
    private readonly out: CoreOutput,
  ) {
    const { host, pid } = request;
    const rank = ({ reason }: Thread): number => Number(reason.kind !== 'signal');
    this.threads = host.threads
      .list()
      .filter((thread) => thread.pid === pid)
      .sort((a, b) => rank(a) - rank(b));
    if (!this.threads[0]) throw new TargetError('no-process', `process ${pid} has ended`);
    this.space = new AddressSpace(host.memory, pid, this.threads[0].tid);
    this.filter = new PointerFilter(this.space.areas.all());
    this.devices = request.devices.map((device) => new DeviceWriter(device, out, this.filter));
  }

  /** The tables come before the host's memory, so that a core whose end is lost can still be opened. */
  *write(): Generator<void, readonly string[]> {
    const { out, space, request } = this;
    const isFull = request.kind === 'full';
    out.reserve(PREAMBLE_SIZE);
    for (const device of this.devices) yield* device.writeWaves(isFull ? Number.POSITIVE_INFINITY : PRIVATE_BUDGET);

    const localSize = selection.threadLocalSize(space);
    const stacks = this.threads.map((each) => unlessGone(() => selection.threadMemory(space, each, localSize)) ?? []);
    const data = selection.staticData(space);
    const wanted = [stacks.flat(), data, selection.changedCode(space), this.linkMap()];
    const parts = selection.normalize(space, [...wanted.flat(), ...(isFull ? selection.everything(space) : [])]);
    const global = isFull ? yield* this.writeGlobalMemory(new RangeTable(parts)) : { onHost: [], onDevice: [] };
    const kept = new RangeTable<Range>([...parts, ...global.onHost, ...global.onDevice]);
    const pointees = this.findPointees(kept, stacks, data);
    for (const [i, device] of this.devices.entries()) {
      for (const { home, ...memory } of pointees.found)
        if ('model' in home && home.model === request.devices[i]?.model) device.addMemory(home.space, memory);
    }

    const { earlierNotes, manifest } = this.describe();
    const { note, seal } = manifestNote(manifest);
    const room =
      (1 + parts.length + global.onHost.length + pointees.found.length + SPARE_SEGMENTS) * PROGRAM_HEADER_SIZE;
    const tableAt = out.reserve(room, 8);
    const notesSize = earlierNotes.length + encodeNotes([note]).length;
    const notes = { offset: out.reserve(notesSize, 8), size: notesSize };

    // Stacks and data first, for the same reason.
    const loads: Load[] = [];
    for (const part of parts.toSorted((a, b) => sizeOf(a) - sizeOf(b)))
      loads.push(...(yield* copyPart(space, part, out)));
    for (const part of global.onHost) loads.push(...(yield* copyPart(space, part, out, 'read-all')));
    this.writePointees(pointees, loads);

    const table = programHeaders(
      notes,
      loads.sort((a, b) => byAddress(a.start, b.start)),
    );
    const tableOffset = table.length <= room ? tableAt : out.reserve(table.length, 8);
    seal({ programHeaders: table, earlierNotes });
    out.write(tableOffset, table);
    out.write(notes.offset, Buffer.concat([earlierNotes, encodeNotes([note])]));
    out.write(0, preamble(tableOffset, loads.length + 1));
    // A process that is killed meanwhile seems to have untouched memory.
    if (!space.read(parts[0]?.start ?? 0n, 1).length) throw new TargetError('no-process', 'the process has ended');
    out.finish(request.isDurable);
    return manifest.warnings;
  }

  private linkMap(): Range[] {
    const { host, pid } = this.request;
    const namespace = unlessGone(() => host.loader.libraries(pid))?.[0]?.namespace;
    return namespace ? selection.linkMap(this.space, new MemoryReader(host.memory, { pid }), namespace) : [];
  }

  /** Writes what only a device can read, and leaves the rest to be written with the host's memory. */
  private *writeGlobalMemory(
    kept: RangeTable<Range>,
  ): Generator<void, { onHost: selection.Part[]; onDevice: Range[] }> {
    const [onHost, onDevice]: [selection.Part[], Range[]] = [[], []];
    for (const [i, { model }] of this.request.devices.entries()) {
      for (const range of model.device.globalMemory?.() ?? []) {
        for (let { start } = range; start < range.end; ) {
          const area = this.space.areas.at(start);
          const { end } = area && area.end < range.end ? area : range;
          if (!area?.permissions.includes('r') || model.device.resolvePointer(start))
            onDevice.push(...(yield* (this.devices[i] as DeviceWriter).writeGlobalMemory({ start, end })));
          else if (!kept.at(start)) onHost.push({ start, end, area });
          start = end;
        }
      }
    }
    return { onHost, onDevice };
  }

  /** What is most likely to be looked at comes first, and each step may fill the budget only so far. */
  private findPointees(kept: RangeTable<Range>, stacks: readonly Range[][], data: readonly Range[]): Pointees {
    const { space, filter, devices, threads, request } = this;
    const models = request.devices.map(({ model }) => model);
    const pointees = new Pointees(space, models, kept, filter);
    if (request.kind === 'full' && models.length === 0) return pointees;
    const pointersIn = (ranges: readonly Range[], owners: readonly Thread[]): Pointers => {
      const pointers = new Pointers(filter);
      for (const { general } of saveThreads(owners, 'general')) pointers.scan(general);
      for (const { start, end } of ranges.flatMap((range) => selection.normalize(space, [range]))) {
        for (let at = start; at < end && at - start < MAX_SEARCHED; at += BigInt(CHUNK))
          pointers.scan(space.read(at, Math.min(CHUNK, Number(end - at))));
      }
      return pointers;
    };
    const urgent = [...devices.map((device) => device.urgent), pointersIn(stacks[0] ?? [], threads.slice(0, 1))];
    const others = [pointersIn(stacks.slice(1).flat(), threads.slice(1)), ...devices.map((device) => device.others)];
    const take = (all: readonly Pointers[], reach: number, share: number): void => {
      for (const pointers of all) pointees.take(pointers, reach, share);
    };
    take(urgent, PAGE, 1 / 4);
    pointees.follow(3, KIB, 1 / 4);
    for (const device of devices) for (const range of device.moduleData()) pointees.takeWhole(range);
    take(others, KIB, 1 / 2);
    take([pointersIn(data, [])], KIB, 5 / 8);
    take(urgent.slice(0, -1), MIB, 3 / 4);
    take(urgent, 64 * KIB, 7 / 8);
    pointees.follow(2, KIB, 1);
    take(others, 64 * KIB, 1);
    return pointees;
  }

  private writePointees({ found }: Pointees, loads: Load[]): void {
    for (const { address, bytes, home } of found.toSorted((a, b) => byAddress(a.address, b.address))) {
      if (!('area' in home)) continue;
      const last = loads.at(-1);
      const joins = last?.area === home.area && last.end === address && last.offset + sizeOf(last) === this.out.size;
      const [offset, end] = [this.out.reserve(bytes.length, joins ? 1 : PAGE), address + BigInt(bytes.length)];
      this.out.writeSparsely(offset, bytes);
      if (joins) loads[loads.length - 1] = { ...last, end };
      else loads.push({ area: home.area, start: address, end, offset });
    }
  }

  private describe(): { earlierNotes: Buffer; manifest: Manifest } {
    const { space } = this;
    const { directory } = space;
    const { host, pid, kind } = this.request;
    const threads = saveThreads(this.threads, 'all');
    const textOf = (path: string): string => decodeOsText(readFileSync(path));
    const notes = linuxNotes({
      pid,
      user: statSync(directory).uid,
      name: textOf(`/proc/${pid}/comm`).slice(0, -1),
      command: textOf(`${directory}/cmdline`).replaceAll('\0', ' ').trimEnd(),
      auxv: host.loader.auxv(pid),
      // A debugger would take what the dump lacks from any file that is listed, which is right only for these.
      files: space.areas
        .all()
        .flatMap((area) => (space.mayBeReadFromFile(area) ? { ...area, name: area.name ?? '' } : [])),
      threads,
    });
    const devices = this.devices.map((device) => device.finish());
    return {
      earlierNotes: encodeNotes(notes),
      manifest: {
        writer: `accel-server ${version}`,
        kind,
        time: new Date().toISOString(),
        host: hostname(),
        pid,
        maps: space.maps,
        threads: threads.map(({ tid, name, knownRegisters }) => ({ tid, name, knownRegisters })),
        devices,
        warnings: this.devices.flatMap(({ warnings }) => warnings),
      },
    };
  }
}

/**
 * The process must stay stopped until this has ended. It yields now and then, so that the caller can take signals, and
 * once a second with a line of progress. It returns the lines that tell the outcome, and leaves no file if it throws.
 */
export function* writeCore(request: DumpRequest): Generator<string | undefined, string[]> {
  let out: CoreOutput | undefined;
  try {
    out = new CoreOutput(request.path);
    const steps = new CoreWriter(request, out).write();
    let [pauseAt, progressAt] = [performance.now() + PAUSE_MS, performance.now() + PROGRESS_MS];
    for (let step = steps.next(); ; step = steps.next()) {
      if (step.done) {
        const size = `${(out.written / MIB).toFixed(1)} MiB`;
        return [...step.value, `Wrote a ${request.kind} core of process ${request.pid} to ${request.path} (${size})`];
      }
      const now = performance.now();
      if (now < pauseAt) continue;
      yield now < progressAt ? undefined : `Writing ${request.path}: ${Math.round(out.written / MIB)} MiB so far`;
      [pauseAt, progressAt] = [now + PAUSE_MS, now < progressAt ? progressAt : now + PROGRESS_MS];
    }
  } catch (error) {
    const cause = causeOf(error);
    throw cause ? new TargetError('refused', `cannot write ${request.path}: ${cause}`) : error;
  } finally {
    out?.discard();
  }
}

/** Takes `writeCore` to its end, with no turn of the event loop. */
export function finishWriting(steps: ReturnType<typeof writeCore>, progress?: (line: string) => void): string[] {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    if (step.value) progress?.(step.value);
  }
}

// An AMD core file is a note with the driver's state, and the process's memory, in which the queues have saved their
// waves. The runtime writes one by itself, and ROCm's tools merge it into the host's. The library reads both alike.
import { ByteReader } from '../../debuginfo/byte-reader';
import { ElfFile } from '../../debuginfo/elf-file';
import { PT, type Segment } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import type { DeviceFault, Dump } from '../api';
import type { DumpFile } from '../common/dump-file';
import { DumpedMemory, refuseWrite } from '../common/dumped-memory';
import { openDbgapi } from './dbgapi';
import { AmdDevice } from './device';
import { faultEvent, faultOf } from './faults';
import { GpuProcess } from './gpu-process';

const EM_AMDGPU = 224;
const NOTE = { owner: 'AMDGPU\0', type: 33 };

class DumpedDevice extends AmdDevice {
  override writeRegister = refuseWrite;
  override writeMemory = refuseWrite;
}

function findNote(file: DumpFile, segments: readonly Segment[]): Buffer | undefined {
  for (const { offset, fileSize } of segments.filter(({ type }) => type === PT.note)) {
    for (const reader = new ByteReader(file.read(offset, fileSize)); !reader.atEnd; ) {
      const [nameSize, size, type] = [reader.number(4), reader.number(4), reader.number(4)];
      const name = reader.bytes(nameSize + (-nameSize & 3)).toString('latin1', 0, nameSize);
      const content = reader.bytes(size);
      if (name === NOTE.owner && type === NOTE.type) return content;
      if (!reader.atEnd) reader.skip(-size & 3);
    }
  }
  return undefined;
}

/** The library would take a damaged note for a process without a GPU. */
function checkNote(note: Buffer): void {
  const reader = new ByteReader(note, 16);
  const recordsSize = reader.number(8) + reader.number(4) * reader.number(4) + reader.number(4) * reader.number(4);
  if (reader.bytes().length < recordsSize) throw new FormatError('its AMDGPU note is cut short');
}

function readDump(file: DumpFile, note: Buffer, memory: DumpedMemory): Dump {
  const process = new GpuProcess(openDbgapi(), {
    subject: note,
    read: (address, length) => memory.read('global', address, length),
    write: refuseWrite,
    insertBreakpoint() {},
    removeBreakpoint() {},
  });
  const device = new DumpedDevice(process, (message) => file.warnings.add(message));
  const events = process.takeEvents();
  device.code.refresh();
  if (device.modules().length === 0) file.warnings.add('it lists no code objects, so kernels have no symbols');
  const faults = events.flatMap((event): DeviceFault[] => {
    const wave = event.kind === 'wave' ? device.wave(event.wave) : undefined;
    const fault = wave && faultOf(device.stopped.stopReason(wave.id) ?? 0);
    return fault ? [faultEvent(fault, wave, device)] : [];
  });
  return { devices: [{ device, faults }], readHostMemory: (address, length) => memory.readAvailable(address, length) };
}

export function openCore(file: DumpFile): Dump | undefined {
  const segments = new ElfFile(file).segments();
  const note = findNote(file, segments);
  if (!note && file.machine === EM_AMDGPU) throw new FormatError('it has no AMDGPU note');
  if (!note) return undefined;
  checkNote(note);
  const extents = segments
    .filter(({ type }) => type === PT.load)
    .map(({ address, offset, fileSize }) => ({ address, offset, size: fileSize }));
  for (const { offset, size } of extents) file.expectUpTo(offset + size);
  try {
    return readDump(file, note, new DumpedMemory(file, extents));
  } catch (error) {
    throw new FormatError((error as Error).message);
  }
}

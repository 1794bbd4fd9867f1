// An AMD core file is a note with the driver's state, and the process's memory, in which the queues have saved their
// waves. The runtime writes one by itself, and ROCm's tools merge it into the host's. The library reads both alike.
import { basename } from 'node:path';
import { ByteReader } from '../../debuginfo/byte-reader';
import { FormatError } from '../../debuginfo/errors';
import type { DeviceFault, Dump, DumpedHost } from '../api';
import type { DumpFile } from '../common/dump-file';
import { type DumpedMemory, loadedMemory, refuseWrite } from '../common/dumped-memory';
import { openDbgapi } from './dbgapi';
import { AmdDevice } from './device';
import { explainFault, faultOf } from './faults';
import { GpuProcess } from './gpu-process';
import { codeObjectsOf, isLoadedAt, loadAddressOf } from './unlisted-code';

const EM_AMDGPU = 224;
const NOTE = { owner: 'AMDGPU', type: 33 };
/** The note has its address. Version 10 is the first whose runtime writes core files that can be trusted. */
const R_DEBUG = { addressAt: 40, size: 40n, version: 10 };

class DumpedDevice extends AmdDevice {
  override writeRegister = refuseWrite;
  override writeMemory = refuseWrite;
}

/** The library would take a damaged note for a process without a GPU. */
function checkNote(note: Buffer): void {
  const reader = new ByteReader(note, 16);
  const recordsSize = reader.number(8) + reader.number(4) * reader.number(4) + reader.number(4) * reader.number(4);
  if (reader.bytes().length < recordsSize) throw new FormatError('its AMDGPU note is cut short');
}

/**
 * The library gives up on a process whose runtime has no `r_debug`. One with no code objects stands in where the dump
 * lacks it: its version, and then zeros.
 */
function readMemory(note: Buffer, memory: DumpedMemory, address: bigint, length: number): Buffer {
  const offset = address - note.readBigUInt64LE(R_DEBUG.addressAt);
  const isMissing = offset >= 0n && offset < R_DEBUG.size && !memory.has(address);
  if (!isMissing) return memory.read('global', address, length);
  return Buffer.concat([Buffer.of(R_DEBUG.version).subarray(Number(offset))], length);
}

/** Looks in the program for the code objects that waves are in. */
function adoptCode(device: AmdDevice, memory: DumpedMemory, file: DumpFile, program: string | undefined): void {
  const images = program ? codeObjectsOf(program) : [];
  const lost: bigint[] = [];
  const addresses = new Set(device.waves().flatMap(({ pc, launch }) => [pc, launch.entry]));
  for (const pc of addresses) {
    const base = device.code.at(pc) ? undefined : loadAddressOf(pc, memory);
    const image = base !== undefined && images.find((each) => isLoadedAt(each, base, memory));
    if (image) device.code.adopt(`${basename(program ?? '')} at 0x${base.toString(16)}`, image, base);
    if (!device.code.at(pc)) lost.push(pc);
  }
  if (lost.length === 0) return;
  const advice = program ? `${program} does not have that code` : 'name the program or library that has it with --exe';
  file.warnings.add(`it lists no code objects, so the code at 0x${lost[0]?.toString(16)} has no symbols; ${advice}`);
}

function readDump(
  file: DumpFile,
  note: Buffer,
  memory: DumpedMemory,
  program: string | undefined,
  host?: DumpedHost,
): Dump {
  const gpus = new GpuProcess(openDbgapi(), {
    subject: note,
    read: (address, length) => readMemory(note, memory, address, length),
    write: refuseWrite,
    findFile: host && ((path) => host.findFile(path)),
    insertBreakpoint() {},
    removeBreakpoint() {},
  });
  // The library's destructors would call back into Node after it has gone.
  process.once('exit', () => gpus.detach());
  const device = new DumpedDevice(gpus, (message) => file.warnings.add(message));
  const events = gpus.takeEvents();
  device.code.refresh();
  if (!memory.has(note.readBigUInt64LE(R_DEBUG.addressAt))) adoptCode(device, memory, file, program);
  const faults = events.flatMap((event): DeviceFault[] => {
    const wave = event.kind === 'wave' ? device.wave(event.wave) : undefined;
    const fault = wave && faultOf(device.stopped.stopReason(wave.id) ?? 0);
    return fault ? [explainFault(fault, wave, device).event] : [];
  });
  return { devices: [{ device, faults }], readHostMemory: (address, length) => memory.readAvailable(address, length) };
}

export function openCore(file: DumpFile, program?: string, host?: DumpedHost): Dump | undefined {
  const note = file.notes().find(({ owner, type }) => owner === NOTE.owner && type === NOTE.type)?.content;
  if (!note && file.machine === EM_AMDGPU) throw new FormatError('it has no AMDGPU note');
  if (!note) return undefined;
  checkNote(note);
  try {
    return readDump(file, note, loadedMemory(file, host?.memory), program, host);
  } catch (error) {
    throw new FormatError((error as Error).message);
  }
}

import { MalformedPacket } from '../../../protocol/encoding';
import {
  annex,
  decimal,
  hexBytes,
  hexNumber,
  named,
  offset,
  partLength,
  threadSuffix,
  wire,
} from '../../../protocol/syntax';
import { ANY } from '../../../protocol/thread-id';
import { TargetError } from '../../target/errors';
import type { RegisterInfo } from '../../target/registers';
import type { Thread } from '../../target/target';
import { keyValues, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';
import { registerInfoFields, targetXml } from '../target-description';
import { documentChunk } from './transfer';

const MAX_SAVED_STATES = 1024;
const register = named('REGISTER', hexNumber);
let lastSaveId = 0;

function infoOf(session: Session, number: number): RegisterInfo {
  const info = session.registerLayout[number];
  if (!info) throw new TargetError('no-register', `there is no register ${number}`);
  return info;
}

function bulkRegisters({ registerLayout, options }: Session): readonly RegisterInfo[] {
  // A gdb without XML rejects anything past its fixed layout.
  const end = options.xml ? registerLayout.length : registerLayout.findIndex(({ name }) => name === 'gs_base') + 1;
  return registerLayout.slice(0, end).filter((info) => !info.onDemand);
}

function hexValue(thread: Thread, info: RegisterInfo): string {
  return thread.registers.read(info.key)?.toString('hex') ?? 'xx'.repeat(info.size);
}

export const registerPackets: Packet[] = [
  packet({
    syntax: wire`qXfer:features:read:${annex}:${offset},${partLength}`,
    summary: 'The target description, `target.xml`.',
    advertises: 'qXfer:features:read+',
    run(session, [name, ...range]) {
      // Until there is a program, gdb's user may choose any architecture.
      if (session.options.dialect === 'gdb') session.selection.thread({ tid: ANY });
      if (name !== 'target.xml') throw new TargetError('refused', `there is no description named ${name}`);
      return documentChunk(session, name, range, () => targetXml(session.registerLayout, session.options.dialect));
    },
  }),
  packet({
    syntax: wire`qRegisterInfo${register}`,
    summary: 'Describes one register, for an lldb without XML.',
    run(session, [number]) {
      infoOf(session, number);
      return keyValues(registerInfoFields(session.registerLayout, number));
    },
  }),
  packet({
    syntax: wire`g${threadSuffix}`,
    summary: "Reads the CPU's registers.",
    run(session, [id]) {
      const thread = session.selection.thread(id);
      return bulkRegisters(session)
        .map((info) => hexValue(thread, info))
        .join('');
    },
  }),
  packet({
    syntax: wire`G${hexBytes}${threadSuffix}`,
    summary: 'Writes them.',
    run(session, [bytes, id]) {
      const { registers } = session.selection.thread(id);
      const infos = bulkRegisters(session);
      if (bytes.length !== infos.reduce((sum, { size }) => sum + size, 0)) {
        throw new MalformedPacket('malformed packet: the data is not the size of the registers');
      }
      let at = 0;
      const values = infos.map(({ key, size }) => {
        at += size;
        return { key, value: bytes.subarray(at - size, at) };
      });
      // Some registers overlap, so an unchanged one must not undo a changed one.
      const changed = values.filter(({ key, value }) => registers.read(key)?.equals(value) === false);
      for (const { key, value } of changed) registers.write(key, value);
      return OK;
    },
  }),
  packet({
    syntax: wire`p${register}${threadSuffix}`,
    summary: 'Reads one register.',
    run(session, [number, id]) {
      const [thread, info] = [session.selection.thread(id), infoOf(session, number)];
      const value = hexValue(thread, info);
      // lldb would read the crosses as a value.
      if (value[0] === 'x' && session.options.dialect === 'lldb') {
        throw new TargetError('refused', `this thread has no register ${info.name}`);
      }
      return value;
    },
  }),
  packet({
    syntax: wire`P${register}=${hexBytes}${threadSuffix}`,
    summary: 'Writes one register.',
    run(session, [number, bytes, id]) {
      const info = infoOf(session, number);
      if (bytes.length !== info.size)
        throw new MalformedPacket(`malformed packet: ${info.name} has ${info.size} bytes`);
      session.selection.thread(id).registers.write(info.key, bytes);
      return OK;
    },
  }),
  packet({
    syntax: wire`QSaveRegisterState${threadSuffix}`,
    summary: "Keeps a thread's registers in the server, and returns a number for them.",
    run({ selection, savedRegisters }, [id]) {
      savedRegisters.set(++lastSaveId, selection.thread(id).registers.save());
      savedRegisters.delete(lastSaveId - MAX_SAVED_STATES);
      return String(lastSaveId);
    },
  }),
  packet({
    syntax: wire`QRestoreRegisterState:${decimal}${threadSuffix}`,
    summary: 'Puts them back.',
    run({ savedRegisters }, [saveId]) {
      const restore = savedRegisters.get(saveId);
      if (!restore) throw new TargetError('refused', `no registers were saved as ${saveId}`);
      savedRegisters.delete(saveId);
      restore();
      return OK;
    },
  }),
];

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
import { hexOf, type RegisterInfo } from '../../target/registers';
import type { Thread } from '../../target/target';
import { keyValues, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';
import { lldbRegisters, registerInfoFields, targetXml } from '../target-description';
import { documentChunk } from './transfer';

const MAX_SAVED_STATES = 1024;
const register = named('REGISTER', hexNumber);
let lastSaveId = 0;

function numbered<T>(registers: readonly T[], number: number): T {
  const found = registers[number];
  if (!found) throw new TargetError('no-register', `there is no register ${number}`);
  return found;
}

const bulkByLayout = new WeakMap<readonly RegisterInfo[], readonly RegisterInfo[]>();

function bulkRegisters({ registerLayout, options }: Session): readonly RegisterInfo[] {
  const bulk = bulkByLayout.get(registerLayout) ?? registerLayout.filter((info) => !info.onDemand);
  bulkByLayout.set(registerLayout, bulk);
  // A gdb without XML rejects anything past its fixed layout.
  return options.xml ? bulk : bulk.slice(0, bulk.findIndex(({ name }) => name === 'gs_base') + 1);
}

function hexValue({ registers }: Thread, { key, size, sliceOf }: RegisterInfo): string {
  const start = sliceOf?.offset ?? 0;
  return hexOf(registers, sliceOf?.key ?? key)?.slice(2 * start, 2 * (start + size)) ?? 'xx'.repeat(size);
}

function writeValue({ registers }: Thread, { key, sliceOf }: RegisterInfo, bytes: Buffer): void {
  const whole = Buffer.from((sliceOf && registers.read(sliceOf.key)) ?? bytes);
  bytes.copy(whole, sliceOf?.offset);
  registers.write(sliceOf?.key ?? key, whole);
}

export const registerPackets: Packet[] = [
  packet({
    syntax: wire`qXfer:features:read:${annex}:${offset},${partLength}`,
    summary: 'The target description, `target.xml`.',
    advertises: 'qXfer:features:read+',
    run(session, [name, ...range]) {
      const { profile } = session.options;
      // Throws until there is a program.
      if (profile.isBoundByTargetDescription) session.selection.thread({ tid: ANY });
      if (name !== 'target.xml') throw new TargetError('refused', `there is no description named ${name}`);
      return documentChunk(session, name, range, () => targetXml(session.registerLayout, profile.dialect));
    },
  }),
  packet({
    syntax: wire`qRegisterInfo${register}`,
    summary: 'Describes one register, for an lldb without XML.',
    run: (session, [number]) => keyValues(registerInfoFields(numbered(lldbRegisters(session.registerLayout), number))),
  }),
  packet({
    syntax: wire`g${threadSuffix}`,
    summary: "Reads the CPU's registers.",
    run(session, [id]) {
      if (session.selection.hasUntoldExit)
        return bulkRegisters(session).reduce((all, { size }) => all + '00'.repeat(size), '');
      const thread = session.selection.thread(id);
      const [infos, one] = [bulkRegisters(session), (info: RegisterInfo): string => hexValue(thread, info)];
      return thread.registers.readAllHex?.(infos, one) ?? infos.map(one).join('');
    },
  }),
  packet({
    syntax: wire`G${hexBytes}${threadSuffix}`,
    summary: 'Writes them.',
    actsOnProgram: true,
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
      const [thread, info] = [session.selection.thread(id), numbered(session.registerLayout, number)];
      const value = hexValue(thread, info);
      if (value[0] === 'x' && !session.options.profile.knowsUnavailableRegisters) {
        throw new TargetError('refused', `this thread has no register ${info.name}`);
      }
      return value;
    },
  }),
  packet({
    syntax: wire`P${register}=${hexBytes}${threadSuffix}`,
    summary: 'Writes one register.',
    run(session, [number, bytes, id]) {
      const info = numbered(session.registerLayout, number);
      if (bytes.length !== info.size)
        throw new MalformedPacket(`malformed packet: ${info.name} has ${info.size} bytes`);
      writeValue(session.selection.thread(id), info, bytes);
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

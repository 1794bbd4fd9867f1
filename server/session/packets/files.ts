import { closeSync, constants, fstatSync, lstatSync, readlinkSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { hex } from '../../../protocol/encoding';
import { encodeFileStatus, fileErrorNumber, openFlagNames } from '../../../protocol/file-io';
import { encodeJson, expectKind, type JsonObject, member } from '../../../protocol/json';
import {
  binary,
  hexNumber,
  hexText,
  json,
  length,
  named,
  offset,
  pid,
  type Syntax,
  wire,
} from '../../../protocol/syntax';
import { errnoOf } from '../../target/errors';
import { TRIPLE } from '../../target/x86-64-layout';
import type { Reply } from '../connection';
import { MAX_READ, type Packet, packet } from '../packet';
import type { Session } from '../session';

/** Opens a file for its status alone, which needs no permission to read it. */
const O_PATH = 0x200000;
const path = named('PATH', hexText);
const descriptor = named('FD', hexNumber);

export function filePacket<Values>(
  syntax: Syntax<Values>,
  summary: string,
  run: (session: Session, values: Values) => number | Buffer | string,
): Packet {
  return packet({
    syntax,
    summary,
    run(session, values): Reply {
      try {
        const result = run(session, values);
        if (typeof result === 'object') return { prefix: `F${hex(result.length)};`, data: result, asHex: false };
        return `F${typeof result === 'number' ? hex(result) : result}`;
      } catch (error) {
        const code = errnoOf(error);
        if (!code) throw error;
        return `F-1,${hex(fileErrorNumber(code))}`;
      }
    },
  });
}

/** A client may use only what it opened; the server's other descriptors are not its business. */
function owned({ files }: Session, fd: number): number {
  if (!files.open.has(fd)) throw Object.assign(new Error('not an open file'), { code: 'EBADF' });
  return fd;
}

export function withFile<T>({ target, files }: Session, name: string, flags: number, use: (fd: number) => T): T {
  const fd = target.files.open(files.viewedFrom, name, flags, 0);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

const statusOf = (fd: number): Buffer => encodeFileStatus(fstatSync(fd, { bigint: true }));

/** By this lldb makes sure that its own copy of a file is the same as ours. */
function moduleInfo({ target, selection }: Session, name: string): JsonObject[] {
  let fd: number | undefined;
  try {
    fd = target.files.open(selection.pid, name, constants.O_NONBLOCK | constants.O_NOCTTY, 0);
    const uuid = target.files.buildId(fd)?.toString('hex');
    return uuid ? [{ uuid, triple: TRIPLE, file_path: name, file_offset: 0, file_size: fstatSync(fd).size }] : [];
  } catch (error) {
    if (errnoOf(error)) return [];
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export const filePackets: Packet[] = [
  packet({
    syntax: wire`jModulesInfo:${json}`,
    summary: 'Gives the build id and size of each of these ELF files.',
    run: (session, [body]) =>
      encodeJson(
        expectKind(body, 'array', 'the body').flatMap((each) => moduleInfo(session, member(each, 'file', 'string'))),
      ),
  }),
  filePacket(wire`vFile:setfs:${pid}`, 'Paths are now those of this process; 0 is the server.', ({ files }, [id]) => {
    files.viewedFrom = id;
    return 0;
  }),
  filePacket(
    wire`vFile:open:${path},${named('FLAGS', hexNumber)},${named('MODE', hexNumber)}`,
    'Opens a file.',
    ({ target, files }, [name, wireFlags, mode]) => {
      // Opening a FIFO or a terminal must not hang the tracer.
      const base = constants.O_NONBLOCK | constants.O_NOCTTY;
      const flags = openFlagNames(wireFlags).reduce((all, flag) => all | constants[flag], base);
      const fd = target.files.open(files.viewedFrom, name, flags, mode & 0o777);
      files.open.add(fd);
      return fd;
    },
  ),
  filePacket(wire`vFile:close:${descriptor}`, 'Closes it.', (session, [fd]) => {
    closeSync(owned(session, fd));
    session.files.open.delete(fd);
    return 0;
  }),
  filePacket(
    wire`vFile:pread:${descriptor},${length},${offset}`,
    'Reads from it. Over stdio or a serial line, gdb gets less until it reads in order.',
    (session, [fd, wanted, at]) => {
      const madeUp = session.target.files.readMadeUp?.(owned(session, fd), at, Math.min(wanted, MAX_READ));
      if (madeUp) return madeUp;
      const isRationed = session.server.isNarrowLink && session.options.profile.readsFilesAhead;
      const size = isRationed ? session.files.readAhead.limit(fd, at, wanted) : wanted;
      const bytes = Buffer.allocUnsafe(Math.min(size, MAX_READ));
      return bytes.subarray(0, readSync(owned(session, fd), bytes, 0, bytes.length, at));
    },
  ),
  filePacket(wire`vFile:pwrite:${descriptor},${offset},${binary}`, 'Writes to it.', (session, [fd, at, bytes]) =>
    writeSync(owned(session, fd), bytes, 0, bytes.length, at),
  ),
  filePacket(wire`vFile:fstat:${descriptor}`, 'Gives its status.', (session, [fd]) => statusOf(owned(session, fd))),
  filePacket(wire`vFile:stat:${path}`, "Gives a path's status.", (session, [name]) =>
    withFile(session, name, O_PATH, statusOf),
  ),
  filePacket(wire`vFile:lstat:${path}`, 'The same, for a link itself.', ({ target, files }, [name]) =>
    target.files.withEntry(files.viewedFrom, name, (entry) => encodeFileStatus(lstatSync(entry, { bigint: true }))),
  ),
  filePacket(wire`vFile:readlink:${path}`, 'Reads a link.', ({ target, files }, [name]) =>
    target.files.withEntry(files.viewedFrom, name, (entry) => readlinkSync(entry, 'buffer')),
  ),
  filePacket(wire`vFile:unlink:${path}`, 'Deletes a file.', ({ target, files }, [name]) => {
    target.files.withEntry(files.viewedFrom, name, unlinkSync);
    return 0;
  }),
  packet({
    syntax: wire`vFile:size:${path}`,
    summary: "Gives a file's size. It fails with `E`, since lldb reads `F-1` as a size of 0.",
    run: (session, [name]) => withFile(session, name, O_PATH, (fd) => `F${hex(fstatSync(fd).size)}`),
  }),
  filePacket(wire`vFile:mode:${path}`, 'Gives its permissions.', (session, [name]) =>
    withFile(session, name, O_PATH, (fd) => fstatSync(fd).mode & 0o777),
  ),
  filePacket(wire`vFile:exists:${path}`, 'Says whether it exists.', (session, [name]) => {
    try {
      return withFile(session, name, O_PATH, () => ',1');
    } catch {
      return ',0';
    }
  }),
];

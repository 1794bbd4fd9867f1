import { encodeOsText, isUtf8Text } from '../../../bytes/os-text';
import { hex } from '../../../protocol/encoding';
import { address, annex, field, named, offset, partLength, threadId, wire } from '../../../protocol/syntax';
import { element } from '../../../protocol/xml';
import type { ClientProfile } from '../../clients/profile';
import { hexAddress, TargetError } from '../../target/errors';
import type { Library } from '../../target/target';
import { chunk, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';
import { documentChunk } from './transfer';

/** Clients ask for the whole list again at each change. */
const elements = { gdb: new WeakMap<Library, string>(), lldb: new WeakMap<Library, string>() };

function libraryElement(library: Library, { dialect, knowsLinkerNamespaces }: ClientProfile): string {
  let text = elements[dialect].get(library);
  if (!text) {
    const [lm, l_addr, l_ld, lmid] = [library.linkMap, library.bias, library.dynamic, library.namespace].map(
      hexAddress,
    );
    text = element('library', { name: library.path, lm, l_addr, l_ld, lmid: knowsLinkerNamespaces ? lmid : undefined });
    elements[dialect].set(library, text);
  }
  return text;
}

const NOWHERE = { linkMap: 0n, bias: 0n, dynamic: 0n, namespace: 0n };
const listsSent = new WeakMap<Session, number>();

/**
 * lldb asks at the `library` key of its first stop, then for its dynamic loader, and then at that key again. An answer
 * to the last would make it drop all that it has from memory: the vDSO, and the devices' modules.
 */
function programEntry(session: Session, linked: Library | undefined, isDynamic: boolean): Library {
  const count = (listsSent.get(session) ?? 0) + 1;
  listsSent.set(session, count);
  if (count > (isDynamic ? 2 : 1)) throw new TargetError('refused', 'the libraries of a dump do not change');
  return { ...(linked ?? NOWHERE), path: session.target.loader.executable(session.selection.pid) };
}

function libraryList(session: Session): string {
  const { target, selection } = session;
  const { profile } = session.options;
  const isDynamic = (): boolean => target.loader.rendezvousPointer(selection.pid) !== undefined;
  const listsProgram = profile.findsProgramInLinkMap && target.loader.namesProgram;
  if (profile.findsProgramInLinkMap && !listsProgram && !isDynamic()) {
    throw new TargetError('refused', 'the program is not dynamically linked');
  }
  const [program, ...libraries] = target.loader.libraries(selection.pid);
  // Given the link map of a static program, gdb 18 finds none of its thread-local variables.
  const main = profile.knowsLinkerNamespaces && program?.dynamic ? hexAddress(program.linkMap) : undefined;
  // XML cannot carry such a path. Refused the list, clients read it from the program's memory.
  if (!libraries.every(({ path }) => isUtf8Text(path)))
    throw new TargetError('refused', "a library's path is not UTF-8");
  const named = libraries.filter(({ path }) => path !== '');
  if (listsProgram) named.unshift(programEntry(session, program, isDynamic()));
  return element(
    'library-list-svr4',
    { version: '1.0', 'main-lm': main },
    named.map((library) => libraryElement(library, profile)).join(''),
  );
}

const optionalPid = field('[PID]', '[0-9a-fA-F]{0,8}', (digits) => Number.parseInt(digits, 16) || undefined);

export const loaderPackets: Packet[] = [
  packet({
    syntax: wire`qXfer:auxv:read::${offset},${partLength}`,
    summary: 'The auxiliary vector, by which clients locate the program and the vDSO.',
    advertises: 'qXfer:auxv:read+',
    run: ({ target, selection }, [at, size]) => chunk(target.loader.auxv(selection.pid), at, size),
  }),
  packet({
    syntax: wire`qXfer:exec-file:read:${optionalPid}:${offset},${partLength}`,
    summary: "The program's path.",
    advertises: 'qXfer:exec-file:read+',
    run: ({ target, selection }, [pid = selection.pid, at, size]) =>
      chunk(encodeOsText(target.loader.executable(pid)), at, size),
  }),
  packet({
    syntax: wire`qXfer:libraries-svr4:read:${annex}:${offset},${partLength}`,
    summary: 'The shared libraries of every linker namespace.',
    advertises: ({ xml }) => [xml && 'qXfer:libraries-svr4:read+'],
    run: (session, [, ...range]) => documentChunk(session, 'libraries', range, () => libraryList(session)),
  }),
  packet({
    syntax: wire`qShlibInfoAddr`,
    summary: "The address of the program's pointer to `r_debug`.",
    run({ target, selection }) {
      const pointer = target.loader.rendezvousPointer(selection.pid);
      if (pointer === undefined) throw new TargetError('refused', 'the program is not dynamically linked');
      return hex(pointer);
    },
  }),
  packet({
    syntax: wire`qGetTLSAddr:${threadId},${named('OFFSET', address)},${named('LINKMAP', address)}`,
    summary: 'The address of a thread-local variable.',
    run: ({ target, selection }, [id, at, linkMap]) =>
      hex(target.loader.threadLocalAddress(selection.resolve(id), linkMap, at)),
  }),
  packet({
    syntax: wire`qSymbol:${annex}:${annex}`,
    summary: 'The server reads symbols itself, and asks for none.',
    run: () => OK,
  }),
];

import { existsSync, readFileSync } from 'node:fs';
import { hex, textToHex } from '../../../protocol/encoding';
import { decodeJson, encodeJson } from '../../../protocol/json';
import { annex, binary, field, offset, partLength, threadId, wire } from '../../../protocol/syntax';
import { ALL, ANY, formatThreadId, matchesThread, type ThreadId } from '../../../protocol/thread-id';
import { element, xmlText } from '../../../protocol/xml';
import { noProgram, TargetError } from '../../target/errors';
import type { OsTable, Thread, ThreadDetails } from '../../target/target';
import { chunk, keyValues, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';
import { threadInfoJson, threadStopReply } from '../stop-reply';
import { MACHINE_FIELDS } from './handshake';
import { documentChunk } from './transfer';

function isUnspecified({ options }: Session, id: ThreadId): boolean {
  return id.tid <= ANY && (id.pid === undefined || (id.pid <= ANY && options.profile.selectsThreadOfNoProcess));
}

function listForUser(session: Session): readonly Thread[] {
  const { target, options } = session;
  // In non-stop mode a listing says nothing of which stops the user has seen.
  if (!options.profile.listsThreadsAtUnseenStops && !options.nonStop) session.isLetRun = false;
  target.threads.listedForUser?.();
  return target.threads.list();
}

function signalInfoOf({ selection }: Session): NonNullable<Thread['signalInfo']> {
  const { signalInfo } = selection.thread();
  if (!signalInfo) throw new TargetError('refused', 'only host threads have signal information');
  return signalInfo;
}

function ownerFields(pid: number): Record<string, string> {
  // A core dump's process is not there, and has no owner.
  if (!existsSync(`/proc/${pid}`)) return {};
  const status = readFileSync(`/proc/${pid}/status`, 'latin1');
  const numbers = (name: string): string[] =>
    (new RegExp(`^${name}:\\s*(.*)`, 'm').exec(status)?.[1] ?? '').split('\t').map((digits) => hex(Number(digits)));
  const [[parent = ''], [uid = '', euid = ''], [gid = '', egid = '']] = [
    numbers('PPid'),
    numbers('Uid'),
    numbers('Gid'),
  ];
  return { 'parent-pid': parent, 'real-uid': uid, 'real-gid': gid, 'effective-uid': euid, 'effective-gid': egid };
}

function osData(tables: readonly OsTable[], wanted: string): string {
  const rows = wanted
    ? tables.find(({ name }) => name === wanted)?.rows()
    : tables.map(({ name, title }) => ({ Type: name, Description: `Listing of all ${name}`, Title: title }));
  if (!rows) return ''; // gdb then says that there is no such list.
  const column = ([name, value]: [string, string]): string => element('column', { name }, xmlText(value));
  const items = rows.map((row) => element('item', {}, Object.entries(row).map(column).join('')));
  return element('osdata', { type: wanted || 'types' }, items.join(''));
}

/** gdb asks for every thread's at every stop, and `element` would take several times as long. */
function threadElement(id: string, { name, core, handle }: ThreadDetails): string {
  return `<thread id="${id}" name="${xmlText(name)}"${core ? ` core="${core}"` : ''}${handle ? ` handle="${handle}"` : ''}/>`;
}

export const threadPackets: Packet[] = [
  packet({
    syntax: wire`Hg${threadId}`,
    summary: 'Selects the thread for registers and memory.',
    run(session, [id]) {
      const { selection, target } = session;
      if (id.pid === undefined && id.tid <= ANY && target.threads.processes().length === 0) throw noProgram();
      if (isUnspecified(session, id)) return OK;
      // A process whose last thread is exiting can still be chosen.
      const isDying = (): boolean =>
        id.tid === id.pid && !target.threads.find(id.tid) && !target.threads.list().some(({ pid }) => pid === id.pid);
      const isProcess =
        ((id.tid <= ANY || isDying()) && target.threads.processes().some(({ pid }) => pid === id.pid)) ||
        (id.pid !== undefined && target.threads.hasUntoldExit?.(id.pid));
      selection.select(isProcess ? { pid: id.pid ?? ANY, tid: ANY } : selection.resolve(id));
      return OK;
    },
  }),
  packet({
    syntax: wire`Hc${threadId}`,
    summary: 'Selects the thread for `c` and `s`.',
    run(session, [id]) {
      if (id.tid > ANY) session.selection.resolve(id);
      session.selection.toResume = id.tid > ANY ? id : { tid: ALL };
      return OK;
    },
  }),
  packet({
    syntax: wire`qC`,
    summary: 'Gives the selected thread.',
    run: ({ selection, options }) => `QC${formatThreadId(selection.thread(), options.multiprocess)}`,
  }),
  packet({
    syntax: wire`T${threadId}`,
    summary: 'Says whether a thread is alive: `E01` for no such process, `E02` for no such thread.',
    run({ target: { threads } }, [id]) {
      const thread = threads.find(id.tid);
      if (thread && matchesThread(id, thread)) return OK;
      return threads.processes().some(({ pid }) => pid === (id.pid ?? pid)) ? 'E02' : 'E01';
    },
  }),
  packet({
    syntax: wire`qfThreadInfo`,
    summary: 'Lists all threads at once.',
    run(session) {
      const ids = listForUser(session).map((thread) => formatThreadId(thread, session.options.multiprocess));
      if (ids.length > 0) return `m${ids.join()}`;
      // lldb takes an empty list for a bare-metal stub's, with one process that has the id 1.
      return session.options.profile.assumesProcessExists ? OK : 'l';
    },
  }),
  packet({
    syntax: wire`qXfer:osdata:read:${annex}:${offset},${partLength}`,
    summary: "Lists the machine's processes, threads, files, sockets and so on. With no annex, lists the lists.",
    needs: 'osTables',
    advertises: ({ xml, profile }) => [xml && profile.knowsGdbExtensions && 'qXfer:osdata:read+'],
    run: (session, [name, ...range], tables) => documentChunk(session, 'osdata', range, () => osData(tables, name)),
  }),
  packet({ syntax: wire`qsThreadInfo`, summary: 'Ends that list.', run: () => 'l' }),
  packet({
    syntax: wire`qXfer:threads:read::${offset},${partLength}`,
    summary: 'Lists all threads with their names, and those of the host with their cores and `pthread_t`.',
    // A gdb without XML that is offered this never asks for names in the way that it can read.
    advertises: ({ xml, profile }) => [xml && profile.knowsGdbExtensions && 'qXfer:threads:read+'],
    run: (session, range) =>
      documentChunk(session, 'threads', range, () => {
        const { multiprocess } = session.options;
        const describe = (thread: Thread): string =>
          threadElement(
            formatThreadId(thread, multiprocess),
            session.target.threadDetails?.(thread.tid) ?? { name: thread.name() },
          );
        return element('threads', {}, listForUser(session).map(describe).join(''));
      }),
  }),
  packet({
    syntax: wire`qThreadExtraInfo,${threadId}`,
    summary: "Gives a thread's name.",
    run: ({ selection }, [id]) => textToHex(selection.resolve(id).name() || ' '),
  }),
  packet({
    syntax: wire`qThreadStopInfo${threadId}`,
    summary: "Gives one thread's stop reply.",
    run: (session, [id]) => threadStopReply(session, session.selection.resolve(id), false),
  }),
  packet({
    syntax: wire`jThreadsInfo`,
    summary: 'Gives the name, reason and frame registers of every thread.',
    run(session) {
      const { pid } = session.selection;
      const threads = listForUser(session).filter((thread) => thread.pid === pid);
      return encodeJson(threads.map((thread) => threadInfoJson(session, thread, false)));
    },
  }),
  packet({
    syntax: wire`jThreadExtendedInfo:${field('[JSON]', '.*', (text) => (text ? decodeJson(text) : undefined))}`,
    summary: 'Has nothing to add, but shows that lldb prints this thread, and has not passed over its stop.',
    run(session, [body]) {
      if (body === undefined) return OK;
      session.isLetRun = false;
      return encodeJson({});
    },
  }),
  packet({
    syntax: wire`qProcessInfo`,
    summary: 'Describes the selected process.',
    run: ({ selection: { pid } }) =>
      keyValues({ pid: hex(pid), ...ownerFields(pid), ...MACHINE_FIELDS, ostype: 'linux' }),
  }),
  packet({
    syntax: wire`qXfer:siginfo:read::${offset},${partLength}`,
    summary: "Reads the selected thread's `siginfo_t`.",
    advertises: 'qXfer:siginfo:read+',
    run: (session, [at, size]) => chunk(signalInfoOf(session).read(), at, size),
  }),
  packet({
    syntax: wire`qXfer:siginfo:write::${offset}:${binary}`,
    summary: 'Writes it.',
    advertises: 'qXfer:siginfo:write+',
    run(session, [at, bytes]) {
      const signalInfo = signalInfoOf(session);
      const whole = signalInfo.read();
      const count = bytes.copy(whole, at);
      signalInfo.write(whole);
      return hex(count);
    },
  }),
];

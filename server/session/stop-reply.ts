import { constants } from 'node:os';
import { hex, hexByte, textToHex } from '../../protocol/encoding';
import { type JsonObject, jsonText } from '../../protocol/json';
import { formatThreadId } from '../../protocol/thread-id';
import { unlessGone } from '../target/errors';
import type { Stop, StopReason } from '../target/stops';
import type { Thread } from '../target/target';
import { actionsJson } from './accelerator-json';
import { expeditedRegisters, stackFields } from './expedited';
import { type Features, signalToClient } from './features';
import { keyValues } from './packet';
import type { Session } from './session';

const { SIGINT, SIGSTOP, SIGTRAP } = constants.signals;
const WATCH_KEYS = { write: 'watch', read: 'rwatch', any: 'awatch' };

function signalOf(reason: StopReason, features: Features): number {
  const { expectsSigstopForPauses } = features.profile;
  switch (reason.kind) {
    case 'signal':
      return signalToClient(features, reason.signal);
    case 'interrupt':
      return expectsSigstopForPauses ? SIGSTOP : SIGINT;
    case 'start':
    case 'target-sync':
      return expectsSigstopForPauses ? SIGSTOP : SIGTRAP;
    case 'none':
    case 'notice':
      return 0;
    default:
      return SIGTRAP;
  }
}

function gdbReason({ reason, pid }: Thread, features: Features): Record<string, string> {
  switch (reason.kind) {
    case 'breakpoint':
    case 'hardware-breakpoint':
      return features.namesBreakpointStops ? { [reason.kind === 'breakpoint' ? 'swbreak' : 'hwbreak']: '' } : {};
    case 'watchpoint':
      return { [WATCH_KEYS[reason.access]]: hex(reason.address) };
    case 'fork':
    case 'vfork':
      return { [reason.kind]: formatThreadId({ pid: reason.child, tid: reason.child }, true) };
    case 'vfork-done':
      return { vforkdone: '' };
    case 'clone':
      return { clone: formatThreadId({ pid, tid: reason.tid }, features.multiprocess) };
    case 'exec':
      return { exec: textToHex(reason.path) };
    case 'syscall':
      return { [`syscall_${reason.phase}`]: hex(reason.number >>> 0) };
    case 'created':
      return { create: '' };
    case 'modules-changed':
      return { library: '' };
    default:
      return {};
  }
}

function lldbReason(reason: StopReason): { reason?: string; description?: string; 'sync-plugin'?: string } {
  switch (reason.kind) {
    case 'start':
    case 'interrupt':
      return { reason: 'signal' };
    case 'signal':
      return { reason: reason.isTrapInstruction ? 'breakpoint' : 'signal', description: reason.description };
    case 'step':
      return { reason: 'trace' };
    case 'breakpoint':
    case 'hardware-breakpoint':
      return { reason: 'breakpoint' };
    case 'watchpoint':
      return { reason: 'watchpoint', description: String(reason.address) };
    case 'fork':
    case 'vfork':
      return { reason: reason.kind, description: `${reason.child} ${reason.child}` };
    case 'vfork-done':
      return { reason: 'vforkdone' };
    case 'exec':
      return { reason: 'exec' };
    case 'notice':
      return { reason: 'exception', description: reason.description };
    case 'modules-changed':
      return { reason: 'dyld' };
    case 'target-sync':
      return { reason: 'target sync', 'sync-plugin': reason.plugin };
    default:
      return {};
  }
}

/** An entry of `jThreadsInfo`; with `brief`, of `jstopinfo`. */
export function threadInfoJson(session: Session, thread: Thread, brief: boolean): JsonObject {
  const memory = brief ? [] : [...(thread.stackTop?.() ?? []), ...(thread.takeSpaceEnds?.() ?? [])];
  return {
    memory:
      memory.length > 0 ? memory.map(({ address, bytes }) => ({ address, bytes: bytes.toString('hex') })) : undefined,
    name: thread.name() || undefined,
    ...lldbReason(thread.reason),
    registers: brief
      ? undefined
      : Object.fromEntries(
          expeditedRegisters(session.registerLayout, thread, false).map(({ number, value }) => [number, value]),
        ),
    signal: signalOf(thread.reason, session.options) || undefined,
    tid: thread.tid,
  };
}

function threadListFields(session: Session, pid: number): string {
  const threads = session.target.threads.list().filter((thread) => thread.pid === pid);
  const stopped = threads.filter(({ reason }) => reason.kind !== 'none');
  return keyValues({
    threads: threads.map(({ tid }) => hex(tid)).join(),
    jstopinfo:
      threads.length > 1 ? textToHex(jsonText(stopped.map((each) => threadInfoJson(session, each, true)))) : undefined,
    'thread-pcs': threads.map((thread) => hex(unlessGone(() => thread.registers.pc) ?? 0).padStart(16, '0')).join(),
  });
}

export function threadStopReply(session: Session, thread: Thread, listsThreads: boolean): string {
  const features = session.options;
  const { reason } = thread;
  const signal = hexByte(signalOf(reason, features));
  const { stopReplies } = session.server;
  if (stopReplies !== 'full') return `${stopReplies === 'signal-only' ? 'S' : 'T'}${signal}`;
  const { readsStopReasons } = features.profile;
  const id = `thread:${formatThreadId(thread, features.multiprocess)};`;
  let registers = '';
  for (const { label, value } of expeditedRegisters(session.registerLayout, thread, readsStopReasons))
    registers += `${label}:${value};`;
  if (!readsStopReasons) return `T${signal}${keyValues(gdbReason(thread, features))}${registers}${id}`;

  const name = thread.name();
  const words = lldbReason(reason);
  const isFork = reason.kind === 'fork' || reason.kind === 'vfork';
  return [
    `T${signal}${id}`,
    keyValues(/^[\w. ]*$/.test(name) ? { name: name || undefined } : { hexname: textToHex(name) }),
    listsThreads ? threadListFields(session, thread.pid) : '',
    registers,
    listsThreads ? stackFields(session.target.memory, thread) : '',
    keyValues({
      reason: words.reason,
      description: words.description && textToHex(words.description),
      'sync-plugin': words['sync-plugin'] && textToHex(words['sync-plugin']),
    }),
    isFork ? keyValues(gdbReason(thread, features)) : '',
  ].join('');
}

export function stopReply(session: Session, stop: Stop): string {
  const features = session.options;
  switch (stop.kind) {
    case 'thread': {
      const actions = (stop.actions ?? []).map(
        (each) => `accelerator-actions:${textToHex(jsonText(actionsJson(each)))};`,
      );
      return threadStopReply(session, stop.thread, features.listsThreadsInStops) + actions.join('');
    }
    case 'thread-exited':
      return `w${hexByte(stop.code)};${formatThreadId(stop.thread, features.multiprocess)}`;
    case 'nothing-resumed':
      return 'N';
    case 'exited': {
      const { status } = stop;
      const outcome =
        'code' in status ? `W${hexByte(status.code)}` : `X${hexByte(signalToClient(features, status.signal))}`;
      return features.multiprocess ? `${outcome};process:${hex(stop.pid)}` : outcome;
    }
  }
}

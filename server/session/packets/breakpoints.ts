import {
  type AgentContext,
  type BreakpointBytecode,
  BytecodeError,
  breakpointBytecode,
  runBytecode,
} from '../../../protocol/agent-expression';
import { MalformedPacket } from '../../../protocol/encoding';
import { encodeJson, expectKind, member } from '../../../protocol/json';
import { address, field, hexNumber, json, length, named, wire } from '../../../protocol/syntax';
import { print } from '../../target/console';
import { TargetError } from '../../target/errors';
import { MemoryReader } from '../../target/memory-reader';
import { wordValue } from '../../target/registers';
import type { BreakpointRule, Thread, Watch } from '../../target/target';
import { errorReply } from '../error-reply';
import { keyValues, OK, type Packet, packet, UNSUPPORTED } from '../packet';
import type { Session } from '../session';

const WATCH_TYPES: Readonly<Record<string, Watch['on']>> = { 1: 'execute', 2: 'write', 3: 'read', 4: 'any' };
const watchType = field('1|2|3|4', '[1-4]', (digit) => WATCH_TYPES[digit] as Watch['on']);
const kind = named('KIND', hexNumber);

function agentContext(session: Session, thread: Thread): AgentContext {
  const reader = new MemoryReader(session.target.memory, { pid: thread.pid, thread });
  return {
    register(number) {
      const info = session.registerLayout[number];
      const bytes = info && thread.registers.read(info.key);
      if (!bytes) throw new BytecodeError(`there is no register ${number}`);
      return wordValue(bytes);
    },
    read: (at, size) => reader.bytes(at, size),
    print: (text) => print(text, session.server.outputDescriptor),
  };
}

function testFor(session: Session, { conditions, commands }: BreakpointBytecode): BreakpointRule['test'] {
  if (conditions.length + commands.length === 0) return undefined;
  return (thread) => {
    const context = agentContext(session, thread);
    try {
      if (conditions.length > 0 && conditions.every((code) => runBytecode(code, context) === 0n)) return false;
      for (const code of commands) runBytecode(code, context);
      return commands.length === 0;
    } catch (error) {
      // The client evaluates the condition again at the stop, and tells the user what is wrong with it.
      if (error instanceof BytecodeError || error instanceof TargetError) return true;
      throw error;
    }
  };
}

export const breakpointPackets: Packet[] = [
  packet({
    syntax: wire`Z0,${address},${kind}${breakpointBytecode}`,
    summary: 'Sets a breakpoint. Its conditions and `dprintf` commands run in the server.',
    actsOnProgram: true,
    needs: 'breakpoints',
    advertises: ({ profile }) =>
      profile.knowsGdbExtensions ? ['swbreak+', 'hwbreak+', 'ConditionalBreakpoints+', 'BreakpointCommands+'] : [],
    run(session, [at, , bytecode], breakpoints) {
      const { selection } = session;
      if (selection.hasUntoldExit) return OK;
      breakpoints.insert(selection.pid, at, { test: testFor(session, bytecode), setFrom: selection.tid });
      return OK;
    },
  }),
  packet({
    syntax: wire`z0,${address},${kind}`,
    summary: 'Removes it.',
    actsOnProgram: true,
    needs: 'breakpoints',
    run({ selection }, [at], breakpoints) {
      if (!selection.hasUntoldExit) breakpoints.remove(selection.pid, at);
      return OK;
    },
  }),
  packet({
    syntax: wire`Z${watchType},${address},${length}${breakpointBytecode}`,
    summary: 'Sets a hardware breakpoint, or a write, read or access watchpoint.',
    actsOnProgram: true,
    needs: 'watchpoints',
    run(session, [on, at, size, bytecode], watchpoints) {
      // x86 cannot trap reads alone.
      if (on === 'read' && session.options.profile.emulatesReadWatchpoints) return UNSUPPORTED;
      if (session.selection.hasUntoldExit) return OK;
      watchpoints.insert(
        session.selection.pid,
        { on, address: at, length: size },
        { test: testFor(session, bytecode) },
      );
      return OK;
    },
  }),
  packet({
    syntax: wire`z${watchType},${address},${length}`,
    summary: 'Removes it.',
    actsOnProgram: true,
    needs: 'watchpoints',
    run({ selection }, [on, at, size], watchpoints) {
      if (!selection.hasUntoldExit) watchpoints.remove(selection.pid, { on, address: at, length: size });
      return OK;
    },
  }),
  packet({
    syntax: wire`qWatchpointSupportInfo:`,
    summary: 'Gives the number of watchpoint slots.',
    needs: 'watchpoints',
    run: (_, __, { slots }) => keyValues({ num: slots }),
  }),
  packet({
    syntax: wire`jMultiBreakpoint:${json}`,
    summary: 'Runs several `Z` and `z` packets. A failure does not end the batch.',
    needs: 'breakpoints',
    advertises: ({ profile }) => [profile.knowsLldbExtensions && 'jMultiBreakpoint+'],
    run(session, [body]) {
      const requests = member(body, 'breakpoint_requests', 'array').map((each) =>
        expectKind(each, 'string', 'a request'),
      );
      const results = requests.map((request) =>
        /^[Zz]/.test(request)
          ? String(session.dispatch(request)).split(';')[0]
          : errorReply(new MalformedPacket(), 'none'),
      );
      return encodeJson({ results: results.map(String) });
    },
  }),
];

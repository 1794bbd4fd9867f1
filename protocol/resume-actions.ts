import { MalformedPacket } from './encoding';
import { type Field, field } from './syntax';
import { parseThreadId, THREAD_ID_PATTERN, type ThreadId } from './thread-id';

/** One action of `vCont`. `signal` is as the client numbers it. */
export interface WireAction {
  readonly kind: 'continue' | 'step' | 'stop';
  readonly signal: number;
  readonly range?: { readonly start: bigint; readonly end: bigint };
  readonly thread?: ThreadId;
}

const ADDRESS = '([0-9a-fA-F]{1,16})';
const ACTION = new RegExp(`^(?:[cst]|[CS]([0-9a-fA-F]{1,2})|r${ADDRESS},${ADDRESS})(?::(${THREAD_ID_PATTERN}))?$`);

function parseAction(text: string): WireAction {
  const match = ACTION.exec(text);
  if (!match) throw new MalformedPacket('malformed packet: not a resume action');
  const [, signal, start, end, thread] = match;
  return {
    kind: text[0] === 't' ? 'stop' : text[0] === 'c' || text[0] === 'C' ? 'continue' : 'step',
    signal: signal ? Number.parseInt(signal, 16) : 0,
    range: start ? { start: BigInt(`0x${start}`), end: BigInt(`0x${end}`) } : undefined,
    thread: thread ? parseThreadId(thread) : undefined,
  };
}

export const resumeActions: Field<WireAction[]> = field('ACTION[:THREAD];...', '.+', (text) =>
  text.split(';').map(parseAction),
);

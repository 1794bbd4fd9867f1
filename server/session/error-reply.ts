import { hexByte, MalformedPacket, textToHex } from '../../protocol/encoding';
import { messageOf, TargetError, type TargetErrorKind } from '../target/errors';
import type { Features } from './features';

/** gdb ignores the number. Where lldb's tools look at it, it is the one that they know. */
const CODES: Readonly<Record<TargetErrorKind, number>> = {
  'no-process': 0xff,
  'no-current-process': 0x44,
  'no-thread': 0x15,
  'no-register': 0x45,
  running: 0x37,
  'bad-address': 0x08,
  'no-slot': 0x09,
  refused: 0xff,
};
const MALFORMED = 0x03;

export function errorReply(error: unknown, style: Features['errorText']): string {
  const message = messageOf(error);
  // Scripts for gdbserver know this answer, and gdb has words of its own for it.
  if (style === 'gdb' && error instanceof TargetError && error.kind === 'no-current-process') return 'E01';
  // This form has no escaping.
  if (style === 'gdb') return `E.${Buffer.from(message.replace(/[#$}*]/g, '?')).toString('latin1')}`;
  const code =
    error instanceof MalformedPacket ? MALFORMED : CODES[error instanceof TargetError ? error.kind : 'refused'];
  return `E${hexByte(code)}${style === 'lldb' ? `;${textToHex(message)}` : ''}`;
}

import { quote } from '../../protocol/syntax';
import type { Packet } from './packet';
import { acceleratorPackets } from './packets/accelerators';
import { breakpointPackets } from './packets/breakpoints';
import { filePackets } from './packets/files';
import { handshakePackets } from './packets/handshake';
import { launchPackets } from './packets/launch';
import { loaderPackets } from './packets/loader';
import { memoryPackets } from './packets/memory';
import { monitorPackets } from './packets/monitor';
import { registerPackets } from './packets/registers';
import { runControlPackets } from './packets/run-control';
import { threadPackets } from './packets/threads';

export const PACKETS_BY_SUBJECT: Readonly<Record<string, readonly Packet[]>> = {
  Handshake: handshakePackets,
  'Launch, attach and leave': launchPackets,
  'Run control': runControlPackets,
  Threads: threadPackets,
  Registers: registerPackets,
  Memory: memoryPackets,
  'Breakpoints and watchpoints': breakpointPackets,
  'Program and libraries': loaderPackets,
  Files: filePackets,
  Monitor: monitorPackets,
  Accelerators: acceleratorPackets,
};

/** More letters make it another packet's name, as `qCRC` is not `qC`. */
function patternOf({ prefix, valueFollowsName }: Packet['syntax']): string {
  return quote(prefix) + (!valueFollowsName && /[a-z]$/i.test(prefix) ? '(?![A-Za-z])' : '');
}

export class PacketTable {
  readonly all: readonly Packet[];
  private readonly byPrefix = new Map<string | undefined, Packet>();
  private readonly prefixes: RegExp;

  /** `disabled` has prefixes of packets to treat as unknown. */
  constructor(disabled: readonly string[] = [], packets: readonly Packet[] = Object.values(PACKETS_BY_SUBJECT).flat()) {
    this.all = packets.filter(({ syntax }) => !disabled.some((prefix) => syntax.prefix.startsWith(prefix)));
    // The longest comes first: `MultiMemRead` must not be taken for `M`.
    const sorted = this.all.toSorted((a, b) => b.syntax.prefix.length - a.syntax.prefix.length);
    for (const entry of sorted.toReversed()) this.byPrefix.set(entry.syntax.prefix, entry);
    this.prefixes = new RegExp(`^(?:${sorted.map(({ syntax }) => patternOf(syntax)).join('|')})`);
  }

  find(payload: string): Packet | undefined {
    return this.byPrefix.get(this.prefixes.exec(payload)?.[0]);
  }
}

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

const isLetter = (code: number): boolean => (code | 0x20) >= 0x61 && (code | 0x20) <= 0x7a;

interface Candidate {
  readonly prefix: string;
  /** More letters make it another packet's name, as `qCRC` is not `qC`. */
  readonly endsName: boolean;
  readonly entry: Packet;
}

export class PacketTable {
  readonly all: readonly Packet[];
  /** By first character, longest prefix first: `MultiMemRead` must not be taken for `M`. */
  private readonly byInitial = new Map<number, Candidate[]>();

  /** `disabled` has prefixes of packets to treat as unknown. */
  constructor(disabled: readonly string[] = [], packets: readonly Packet[] = Object.values(PACKETS_BY_SUBJECT).flat()) {
    this.all = packets.filter(({ syntax }) => !disabled.some((prefix) => syntax.prefix.startsWith(prefix)));
    for (const entry of this.all.toSorted((a, b) => b.syntax.prefix.length - a.syntax.prefix.length)) {
      const { prefix, valueFollowsName } = entry.syntax;
      const candidates = this.byInitial.get(prefix.charCodeAt(0)) ?? [];
      candidates.push({ prefix, endsName: !valueFollowsName && isLetter(prefix.charCodeAt(prefix.length - 1)), entry });
      this.byInitial.set(prefix.charCodeAt(0), candidates);
    }
  }

  find(payload: string): Packet | undefined {
    return this.byInitial
      .get(payload.charCodeAt(0))
      ?.find(
        ({ prefix, endsName }) =>
          payload.startsWith(prefix) && !(endsName && isLetter(payload.charCodeAt(prefix.length))),
      )?.entry;
  }
}

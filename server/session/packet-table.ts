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

export class PacketTable {
  readonly all: readonly Packet[];
  /** By first character, longest prefix first: `MultiMemRead` must not be taken for `M`. */
  private readonly byInitial = new Map<string, Packet[]>();

  /** `disabled` has prefixes of packets to treat as unknown. */
  constructor(disabled: readonly string[] = []) {
    this.all = Object.values(PACKETS_BY_SUBJECT)
      .flat()
      .filter(({ syntax }) => !disabled.some((prefix) => syntax.prefix.startsWith(prefix)));
    for (const entry of this.all.toSorted((a, b) => b.syntax.prefix.length - a.syntax.prefix.length)) {
      const initial = entry.syntax.prefix.charAt(0);
      this.byInitial.set(initial, [...(this.byInitial.get(initial) ?? []), entry]);
    }
  }

  find(payload: string): Packet | undefined {
    return this.byInitial.get(payload.charAt(0))?.find(({ syntax }) => {
      if (!payload.startsWith(syntax.prefix)) return false;
      // More letters make it another packet's name, as `qCRC` is not `qC`.
      const end = syntax.prefix.length;
      return syntax.valueFollowsName || !/[a-zA-Z]{2}/.test(payload.slice(end - 1, end + 1));
    });
  }
}

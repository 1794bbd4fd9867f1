// Prints docs/packets.md from the packet table.
import { GDB, LLDB } from '../server/clients/profile';
import { initialFeatures } from '../server/session/features';
import { advertisements, type Packet } from '../server/session/packet';
import { PACKETS_BY_SUBJECT } from '../server/session/packet-table';
import { platformPackets } from '../server/session/packets/platform';

const INTRODUCTION = `# Packets

\`npm run docs\` makes this page from the packet table in \`server/session/packets/\`.

An unknown packet gets the empty reply, and so does one whose capability the connection's target lacks. A malformed one
gets \`E03\`, and a refused one another number; both carry words after \`QEnableErrorStrings\` or \`error-message+\`.
Numbers are hex, except for DECIMAL and inside JSON. The last column is the packet's part of the \`qSupported\` reply, some
of which goes to one kind of client only, or only to a client that offers the same.
`;

const code = (text: string): string => `\`${text.replaceAll('|', '\\|')}\``;

function row(packet: Packet): string {
  const offers = {
    multiprocess: true,
    forkEvents: true,
    vforkEvents: true,
    execEvents: true,
    nothingResumedEvents: true,
    knowsThreadOptions: true,
    sendsArgumentString: true,
  };
  const clients = [GDB, LLDB].map((profile) => ({
    ...initialFeatures(profile),
    ...offers,
    errorText: profile.dialect,
  }));
  const features = new Set(clients.flatMap((client) => advertisements(packet, client)));
  return `| ${code(packet.syntax.display)} | ${packet.summary} | ${packet.needs ?? ''} | ${[...features].map(code).join(' ')} |\n`;
}

const sections = Object.entries({ ...PACKETS_BY_SUBJECT, 'Platform mode': platformPackets }).map(
  ([subject, packets]) =>
    `## ${subject}\n\n| Packet | What it does | Needs | Feature |\n|---|---|---|---|\n${packets.map(row).join('')}`,
);
process.stdout.write([INTRODUCTION, ...sections].join('\n'));

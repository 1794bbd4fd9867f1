// The servers alone, under a client that does next to nothing.

import assert from 'node:assert';
import { checkMemory } from './host-rows';
import { type Ask, addressOf, FEATURES, runTo, withServer } from './packet-client';
import { WORK } from './programs';
import type { Row } from './row';
import { GDBSERVER, LLDB_SERVER } from './servers';

async function timeRepeats(ask: Ask, n: number, payload: string, reply: RegExp): Promise<number> {
  const start = performance.now();
  for (let i = 0; i < n; i++) assert.match(String(await ask(payload)), reply);
  return performance.now() - start;
}

/** gdbserver shortens runs of one character. */
function fromHex(reply: Buffer): Buffer {
  const expand = (_: string, digit: string, count: string): string => digit.repeat(count.charCodeAt(0) - 28);
  return Buffer.from(reply.toString('latin1').replace(/(.)\*(.)/g, expand), 'hex');
}

/** Without `readSize`, in the largest pieces whose replies fit the server's `PacketSize`, as clients do. */
async function timeReads(ask: Ask, size: number, readSize?: number): Promise<number> {
  const [, packetSize = ''] = /PacketSize=(\w+)/.exec(String(await ask(FEATURES))) ?? [];
  const piece = readSize ?? Number.parseInt(packetSize, 16) >> 1;
  await runTo(ask, 'begin');
  const buffer = fromHex(await ask(`m${addressOf('buffer')},8`)).readBigUInt64LE();
  const replies: Buffer[] = [];
  const start = performance.now();
  for (let at = 0; at < size; at += piece)
    replies.push(await ask(`m${(buffer + BigInt(at)).toString(16)},${Math.min(piece, size - at).toString(16)}`));
  const took = performance.now() - start;
  checkMemory(Buffer.concat(replies.map(fromHex)), size);
  return took;
}

const row = (name: string, size: number | undefined, time: Row['time']): Row => ({
  name,
  size,
  time,
  through: 'packets',
  peers: [GDBSERVER, LLDB_SERVER],
});

export const PACKET_ROWS: readonly Row[] = [
  row('Start to the first stop reply', undefined, (server) => {
    const start = performance.now();
    return withServer(server, [WORK, 'loop', '1'], async () => performance.now() - start);
  }),
  row('Round trips', 1000, (server, n) =>
    withServer(server, [WORK, 'loop', '1'], (ask) => timeRepeats(ask, n, 'qC', /^QC/)),
  ),
  row('Single steps', 500, (server, n) =>
    withServer(server, [WORK, 'loop', '1'], (ask) => timeRepeats(ask, n, 'vCont;s', /^T05/)),
  ),
  ...Object.entries({ 'a packet': undefined, '8 KiB': 8192 }).map(([words, readSize]) =>
    row(`Read MiB, ${words} at a time`, 4, (server, n) =>
      withServer(server, [WORK, 'memory', String(n << 20)], (ask) => timeReads(ask, n << 20, readSize), 3 * (n << 20)),
    ),
  ),
];

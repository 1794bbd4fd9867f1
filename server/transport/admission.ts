// Who may connect. A client can run any code as the server's user, so on this machine that is not everybody.
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { descriptorOf } from '../../native/descriptor';
import { native } from '../../native/host-addon';
import { isLoopback } from './address';

/** A port, as /proc/net/tcp shows it. */
const portField = (port = 0): string => port.toString(16).toUpperCase().padStart(4, '0');
/** 127.0.0.0/8, ::1 or the first inside the second's family, in that file's byte order. */
const LOOPBACK_FIELD = '(?:(?:0{16}FFFF0000)?\\w{6}7F|0{24}01000000)';

/** The owner of the other end of a loopback connection. Undefined once that end is closed, and has no owner. */
export function listedPeerUser({ localPort, remotePort }: Socket): number | undefined {
  const ends = `${LOOPBACK_FIELD}:${portField(remotePort)} ${LOOPBACK_FIELD}:${portField(localPort)}`;
  const row = new RegExp(`: ${ends} (?:\\S+ +){4}(\\d+) +\\d+ [1-9]`);
  for (const table of ['tcp', 'tcp6']) {
    try {
      const uid = row.exec(readFileSync(`/proc/net/${table}`, 'latin1'))?.[1];
      if (uid) return Number(uid);
    } catch {
      // A kernel without IPv6 has no second table.
    }
  }
  return undefined;
}

/** Returns why the connection is refused, if it is. Another machine's user cannot be known, and is admitted. */
export function checkPeer(socket: Socket, isUnix: boolean, allowedUsers: readonly number[]): string | undefined {
  if (!isUnix && socket.remoteAddress && !isLoopback(socket.remoteAddress)) return undefined;
  const fd = descriptorOf(socket) ?? -1;
  // The list takes milliseconds to read, but not every kernel can be asked about one socket.
  const user = isUnix ? native.peerUser(fd) : (native.tcpPeerUser(fd) ?? listedPeerUser(socket));
  if (user === undefined) return 'its user cannot be told';
  const sudoer = process.env.SUDO_UID === undefined ? [] : [Number(process.env.SUDO_UID)];
  if ([0, process.getuid?.(), ...sudoer, ...allowedUsers].includes(user)) return undefined;
  return `it is from user ${user}; --allow-user ${user} would admit it`;
}

/** A web page can make a browser send an HTTP request here, with packets in its body. */
export function opensLikeProtocol(firstBytes: Buffer): boolean {
  return '+-$\x03'.includes(firstBytes.toString('latin1', 0, 1));
}

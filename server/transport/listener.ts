import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { descriptorOf } from '../../native/descriptor';
import { native } from '../../native/host-addon';
import { type Address, isAbstract } from './address';
import { checkPeer, opensLikeProtocol } from './admission';

const KEEPALIVE_MS = 30_000;
const DEAD_LINK_MS = 40_000;
/** The oldest of these make way for new ones, so that silent connections cannot lock the owner out. */
const MAX_SILENT_CONNECTIONS = 64;

export type SocketAddress = Extract<Address, { kind: 'tcp' | 'unix' }>;

export interface ListenerOptions {
  readonly allowedUsers: readonly number[];
  /** Gets a connection once it has shown itself to be a debugger's, paused. */
  accept(socket: Socket): void;
  refused(why: string): void;
}

export function tune(socket: Socket): Socket {
  // Keepalive probes are not sent while a stop reply is unacknowledged, and the kernel would retry for 15 minutes.
  native.limitUnacknowledgedTime(descriptorOf(socket) ?? -1, DEAD_LINK_MS);
  return socket.setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
}

export class Listener {
  private readonly server: Server = createServer((socket) => this.admit(socket));
  private readonly silent = new Set<Socket>();

  constructor(
    readonly address: SocketAddress,
    private readonly options: ListenerOptions,
  ) {}

  /** 0 for a Unix socket. */
  get port(): number {
    return this.address.kind === 'tcp' ? (this.server.address() as AddressInfo).port : 0;
  }

  async open(): Promise<void> {
    const { address } = this;
    // Who may connect is decided by the peer's user, not by the socket's mode.
    const writableAll = address.kind === 'unix' && this.options.allowedUsers.length > 0;
    if (isAbstract(address)) this.server.listen({ fd: native.openAbstractSocket(address.path, false) });
    else this.server.listen({ ...address, writableAll });
    await once(this.server, 'listening');
  }

  /** Also removes a Unix socket's file. */
  close(): void {
    this.server.close();
  }

  private admit(socket: Socket): void {
    const refuse = (why: string): void => {
      socket.destroy();
      this.options.refused(why);
    };
    const [oldest] = this.silent;
    if (this.silent.size >= MAX_SILENT_CONNECTIONS && oldest) this.silent.delete(oldest.destroy());
    this.silent.add(tune(socket));
    socket.on('error', () => socket.destroy()).on('close', () => this.silent.delete(socket));
    socket.once('data', (first: Buffer) => {
      this.silent.delete(socket);
      if (!opensLikeProtocol(first)) return refuse('it does not speak the GDB remote protocol');
      const why = checkPeer(socket, this.address.kind === 'unix', this.options.allowedUsers);
      if (why) return refuse(why);
      socket.pause().unshift(first);
      this.options.accept(socket);
    });
  }
}

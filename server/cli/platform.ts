// `accel-server platform`: lldb's platform mode, with every connection on one port.
import { renameSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { parseArgs } from 'node:util';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath } from '../../bytes/paths';
import { PlatformClient } from '../platform/platform-client';
import { type MessageFromRun, type MessageToRun, Runs } from '../platform/runs';
import { PacketTable } from '../session/packet-table';
import { platformTable } from '../session/packets/platform';
import { Session, type SessionOptions } from '../session/session';
import { dialUrl, LOOPBACK } from '../transport/address';
import { type Listener, type SocketAddress, tune } from '../transport/listener';
import { parseCommandLine, type ServerConfig, UsageError } from './command-line';
import { announceListener, listen } from './listening';
import { Server } from './server';
import { sessionOptionsFor } from './session-options';

const value = { type: 'string' } as const;
/** Any other option is the server's, and goes for each run. */
const OPTIONS = {
  listen: { ...value, short: 'L' },
  server: { type: 'boolean' },
  'socket-file': { ...value, short: 'f' },
  'gdbserver-port': { ...value, short: 'P' },
  'public-port': value,
  // Scripts for lldb-server pass these, which change nothing here.
  verbose: { type: 'boolean' },
  'min-gdbserver-port': { ...value, short: 'm' },
  'max-gdbserver-port': { ...value, short: 'M' },
} as const;

interface PlatformConfig {
  readonly server: ServerConfig;
  readonly address: SocketAddress;
  /** Those of a run, up to its program. */
  readonly runLine: readonly string[];
  readonly outlivesClient: boolean;
  readonly socketFile?: string;
  readonly secondPort?: number;
  readonly publicPort?: number;
}

function portNumber(text: string | undefined, option: string): number | undefined {
  if (text !== undefined && !(/^\d+$/.test(text) && Number(text) < 1 << 16))
    throw new UsageError(`--${option} takes a port`);
  return Number(text) || undefined;
}

/** A wrapper has options and a `--` of its own. */
function splitWrapper(line: readonly string[]): { wrapper: string[]; args: readonly string[] } {
  const [start, end] = [line.indexOf('--wrapper'), line.indexOf('--') + 1];
  if (start < 0 || start >= end) return { wrapper: [], args: line };
  return { wrapper: line.slice(start, end), args: line.toSpliced(start, end - start) };
}

function parse(line: readonly string[]): PlatformConfig | 'help' | 'version' {
  const { wrapper, args } = splitWrapper(line);
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const { tokens } = parseArgs({ args: args.slice(0, end), options: OPTIONS, strict: false, tokens: true });
  const ownIndexes = tokens.flatMap((token) => {
    if (token.kind !== 'option' || !Object.hasOwn(OPTIONS, token.name)) return [];
    return token.inlineValue === false ? [token.index, token.index + 1] : token.index;
  });
  const { values } = parseArgs({ args: args.filter((_, i) => ownIndexes.includes(i)), options: OPTIONS });
  const others = args.slice(0, end).filter((_, i) => !ownIndexes.includes(i));
  const runLine = ['gdbserver', ...wrapper, ...others, values.listen ?? ':0', '--'];
  const server = parseCommandLine([...runLine, ...args.slice(end + 1)]);
  if (typeof server === 'string') return server;
  const { address, program, attach, dialsClient } = server;
  if (values.listen === undefined || (address.kind !== 'tcp' && address.kind !== 'unix') || dialsClient) {
    throw new UsageError('platform takes --listen and a port or a Unix socket, such as --listen :2345');
  }
  if (attach !== undefined || program.length !== args.slice(end + 1).length) {
    throw new UsageError('platform takes only options, and a program after "--"');
  }
  const [secondPort, publicPort] = (['gdbserver-port', 'public-port'] as const).map((name) =>
    portNumber(values[name], name),
  );
  if (address.kind === 'unix' && (secondPort || publicPort)) throw new UsageError('a Unix socket has no port');
  return {
    server,
    address,
    runLine,
    secondPort,
    publicPort,
    outlivesClient: values.server ?? false,
    socketFile: values['socket-file'],
  };
}

class PlatformServer {
  private readonly runs = new Runs(() => this.exitIfDone());
  private readonly sessions = new Set<Session>();
  private readonly listeners: Listener[] = [];
  private readonly sessionOptions: SessionOptions;
  private hasServed = false;

  constructor(private readonly config: PlatformConfig) {
    this.sessionOptions = {
      ...sessionOptionsFor(config.server, (session) => this.closed(session)),
      table: new PacketTable([], platformTable),
    };
    process.on('exit', () => {
      for (const listener of this.listeners) listener.close();
      for (const { target } of this.sessions) target.disconnect();
    });
  }

  async start(): Promise<void> {
    const { address, secondPort, server, socketFile } = this.config;
    const hasSecond = address.kind === 'tcp' && secondPort && secondPort !== address.port;
    for (const each of hasSecond ? [address, { ...address, port: secondPort }] : [address]) {
      this.listeners.push(await listen(each, server, (socket) => this.accept(socket)));
    }
    const listener = this.listeners[0] as Listener;
    if (socketFile !== undefined) {
      // Whoever waits for the file must not find it empty.
      const [partial, whole] = [encodeOsText(`${socketFile}.${process.pid}`), encodeOsText(socketFile)];
      writeFileSync(partial, address.kind === 'tcp' ? String(listener.port) : address.path.replace('\0', ''));
      renameSync(partial, whole);
    }
    announceListener(listener, server);
  }

  private accept(socket: Socket): void {
    const { address, server, runLine, publicPort, secondPort } = this.config;
    const port = publicPort ?? secondPort ?? this.listeners[0]?.port ?? 0;
    const name = address.kind === 'unix' ? address.path : undefined;
    const deviceUrl = server.deviceUrl ?? dialUrl(address, socket.localAddress ?? LOOPBACK, port);
    const client = new PlatformClient(socket, {
      runs: this.runs,
      hasProgram: server.program.length > 0,
      address: { port, socket: name && (name.startsWith('\0') ? name.slice(1) : absolutePath(name)) },
      runArguments: (directory, hasProgram) => [
        directory,
        deviceUrl,
        ...runLine,
        ...(hasProgram ? server.program : []),
      ],
    });
    this.sessions.add(new Session(socket, client.target, this.sessionOptions));
  }

  private closed(session: Session): void {
    this.sessions.delete(session);
    this.hasServed = true;
    this.exitIfDone();
  }

  private exitIfDone(): void {
    if (this.hasServed && !this.config.outlivesClient && this.sessions.size + this.runs.all.size === 0) process.exit(0);
  }
}

/** Returns what the user has asked to be shown in place of a server, if anything. */
export async function platform(args: readonly string[]): Promise<'help' | 'version' | undefined> {
  const config = parse(args);
  if (typeof config === 'string') return config;
  await new PlatformServer(config).start();
  return undefined;
}

/** The server of one run, which gets its connections from the platform that has started it. */
export async function platformRun([directory, deviceUrl, ...line]: readonly string[]): Promise<void> {
  const config = parseCommandLine(line);
  if (!process.send || typeof config === 'string') throw new UsageError('only "accel-server platform" starts a run');
  const tell = (message: MessageFromRun): void => void process.send?.(message, undefined, undefined, () => {});
  const { file } = config.logs;
  const logs = { ...config.logs, file: file && `${file}.${process.pid}` };
  const server = new Server(
    { ...config, directory, deviceUrl, logs },
    { devicesOnOffer: (offers) => tell({ offers }), attached: (pid) => tell({ attached: pid }) },
  );
  server.startProgram();
  let socket: Socket;
  process.on('disconnect', () => process.exit(1));
  process.on('message', (message: MessageToRun, handle) => {
    if (message === 'socket') socket = tune(handle as Socket).on('error', () => socket.destroy());
    else server.takeOver(socket)?.answerHandedOver(message.packet, message.acknowledges);
  });
}

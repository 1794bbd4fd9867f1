// Wires host, plugins, transport and sessions together, and decides when the server's life is over.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { joinForExpansion } from '../../bytes/shell-words';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { type Targets, withAccelerators } from '../accelerator/accelerators';
import { dumpCommand } from '../accelerator/dump/dump-command';
import { createDumpTarget } from '../accelerator/dump/read/dump-target';
import { loadPlugins } from '../accelerator/plugin-loader';
import { createHost, type LinuxHost } from '../host/host-target';
import { Session, type SessionOptions } from '../session/session';
import { say } from '../target/console';
import { TargetError } from '../target/errors';
import { RUN_ALL } from '../target/stops';
import { dialUrl, LOOPBACK } from '../transport/address';
import type { Listener } from '../transport/listener';
import { openStream } from '../transport/streams';
import type { ServerConfig } from './command-line';
import { announceListener, listen, sayListening } from './listening';
import { sessionOptionsFor } from './session-options';

/** For whoever gives the server its connections, in place of a listener of its own. */
export interface ServerObserver {
  devicesOnOffer(count: number): void;
  attached(pid: number): void;
}

export class Server {
  private readonly host: LinuxHost;
  private readonly targets: Targets;
  private readonly sessionOptions: SessionOptions;
  private readonly deviceSessions = new Set<Session>();
  private hostSession?: Session;
  private listener?: Listener;
  /** The address that the host's client reached us at, which is our best guess for its second connection. */
  private reachedAt = LOOPBACK;
  /** No other host client will come. */
  private isFinished = false;
  private outlivesPrograms = false;

  constructor(
    private readonly config: ServerConfig,
    private readonly observer?: ServerObserver,
  ) {
    const { address } = config;
    const warn = (message: string): void => this.warn(message);
    this.host = createHost({
      warn,
      wrapper: config.wrapper,
      reservedDescriptors: [
        ...(address.kind === 'stdio' ? [0, 1] : address.kind === 'descriptor' ? [address.fd] : []),
        ...(typeof config.portPipe === 'number' ? [config.portPipe] : []),
      ],
      attached: (pid) => observer?.attached(pid),
      exitedUnattended: () => this.exitIfDone(),
    });
    const plugins = loadPlugins(config.plugins, BUILT_IN_PLUGINS, warn);
    const dump = config.dump && createDumpTarget({ ...config.dump, plugins, files: this.host.files, say, warn });
    this.targets = dump
      ? { target: dump, offers: () => [], suspendDevices: () => [] }
      : withAccelerators(this.host, { plugins, warn, view: config.view, deviceUrl: () => this.deviceUrl() });
    const options = sessionOptionsFor(config, (session) => this.sessionClosed(session));
    this.sessionOptions = {
      ...options,
      commands: [...(dump ? [] : [dumpCommand(this.host, this.targets)]), ...options.commands],
    };
    process.on('exit', () => {
      this.listener?.close();
      this.host.shutDown();
      this.host.terminal.end();
    });
  }

  async start(): Promise<void> {
    const { address, dialsClient, view } = this.config;
    if ((address.kind === 'tcp' || address.kind === 'unix') && !dialsClient) {
      this.listener = await listen(address, this.config, (socket) => this.accept(socket));
      this.startProgram();
      const { loader, threads } = this.targets.target;
      const executable = this.config.dump && loader.executable(threads.processes()[0]?.pid ?? 0);
      return announceListener(this.listener, this.config, executable);
    }
    if (view === 'separate')
      this.listener = await listen(
        { kind: 'tcp', host: LOOPBACK, port: 0 },
        this.config,
        (socket) => void this.acceptDevice(socket),
      );
    this.startProgram();
    this.isFinished = true;
    this.serveHost(await openStream(address));
  }

  startProgram(): void {
    const { program, attach } = this.config;
    const { launcher } = this.host;
    if (program[0] === '') throw new TargetError('refused', 'No program to debug');
    if (program.length > 0) {
      if (this.config.address.kind === 'stdio')
        say('stdin/stdout redirected: the program reads /dev/null and writes to stderr');
      const settings = this.sessionOptions.launchDefaults;
      const isExpanded = this.config.expandsArguments && settings.throughShell;
      const { pid } = isExpanded
        ? launcher.launch(program.slice(0, 1), { ...settings, argumentString: joinForExpansion(program.slice(1)) })
        : launcher.launch(program, settings);
      say(`Process ${program[0]} created; pid = ${pid}`);
    } else if (attach !== undefined) {
      const pids = /^\d+$/.test(attach) ? [Number(attach)] : launcher.processesNamed(attach);
      if (pids.length !== 1)
        throw new TargetError('refused', `cannot attach to ${attach}: ${pids.length} processes have that name`);
      say(`Attached; pid = ${launcher.attach(pids[0] as number).pid}`);
    }
  }

  /** The first connection is the host's, and the only one. Returns nothing for one that is refused. */
  takeOver(socket: Socket): Session | undefined {
    if (this.isFinished) return this.acceptDevice(socket);
    this.isFinished = true;
    this.serveHost(socket);
    return this.hostSession;
  }

  private accept(socket: Socket): void {
    const choose = (): void => {
      if (this.hostSession || this.isFinished) return void this.acceptDevice(socket);
      this.reachedAt = socket.localAddress ?? LOOPBACK;
      this.isFinished = this.config.once;
      if (socket.remoteAddress) say(`Remote debugging from host ${socket.remoteAddress}, port ${socket.remotePort}`);
      // With nobody else to wait for, the port is free for the next server at once.
      if (this.isFinished && this.config.view === 'merged') this.listener?.close();
      this.serveHost(socket);
    };
    // A client that has just hung up and dialled again must find its old connection closed.
    if (this.hostSession) setImmediate(() => setImmediate(choose));
    else choose();
  }

  private serveHost(stream: Duplex): void {
    const { target } = this.targets;
    const wasRunning = this.host.execution.isResumed;
    // A stop in the middle of the handshake would be taken for the reply to another packet.
    if (wasRunning) target.execution?.freeze();
    this.hostSession = new Session(stream, target, this.sessionOptions);
    this.hostSession.wasFoundRunning = this.hostSession.isLetRun = wasRunning;
  }

  private acceptDevice(socket: Socket): Session | undefined {
    const target = this.hostSession && this.targets.offers()[0]?.();
    this.observer?.devicesOnOffer(this.targets.offers().length);
    if (!target) {
      say('accel-server: refused a connection: a client is connected already, and no device is on offer');
      return void socket.destroy();
    }
    const session = new Session(socket, target, this.sessionOptions);
    this.deviceSessions.add(session);
    return session;
  }

  private sessionClosed(session: Session): void {
    if (session === this.hostSession) {
      this.hostSession = undefined;
      const { extended, profile } = session.options;
      this.outlivesPrograms ||= extended || (this.config.multi && !profile.asksForExtendedMode);
    }
    const wasHost = !this.deviceSessions.delete(session);
    this.exitIfDone();
    if (!wasHost || this.isFinished || !this.listener) return;
    const { execution } = this.targets.target;
    // The client has gone at a stop of its own business, as for a library, a fork or a false condition.
    if (session.isLetRun && !this.host.execution.isResumed && this.host.threads.processes().length > 0) {
      execution?.resume(RUN_ALL);
    }
    for (const { pid } of this.host.threads.processes()) {
      say(
        `The client has gone. Process ${pid} ${this.host.execution.isResumed ? 'runs on' : 'is stopped, and waits for another'}.`,
      );
    }
    sayListening(this.listener);
  }

  private exitIfDone(): void {
    if (this.hostSession) return;
    const hasPrograms = this.targets.target.threads.processes().length > 0;
    if (!this.isFinished && (hasPrograms || this.outlivesPrograms)) return;
    this.isFinished = true;
    this.host.shutDown();
    // The client of a device still has to hear that its program has ended.
    if (this.deviceSessions.size === 0) this.host.terminal.whenFree(() => process.exit(0));
  }

  private deviceUrl(): string {
    this.observer?.devicesOnOffer(this.targets.offers().length);
    return this.config.deviceUrl ?? dialUrl(this.listener?.address, this.reachedAt, this.listener?.port ?? 0);
  }

  private warn(message: string): void {
    const line = `accel-server: ${message}`;
    say(line);
    // Over stdio, gdb shows our stderr by itself.
    if (this.config.address.kind !== 'stdio') this.hostSession?.output(Buffer.from(`${line}\n`));
  }
}

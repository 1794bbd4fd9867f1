// Wires host, plugins, transport and sessions together, and decides when the server's life is over.
import { writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath } from '../../bytes/paths';
import { joinForExpansion } from '../../bytes/shell-words';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { type Targets, withAccelerators } from '../accelerator/accelerators';
import { dumpCommand } from '../accelerator/dump/dump-command';
import { createDumpTarget } from '../accelerator/dump/read/dump-target';
import { loadPlugins } from '../accelerator/plugin-loader';
import { createHost, type LinuxHost } from '../host/host-target';
import { PacketTable } from '../session/packet-table';
import { Session, type SessionOptions } from '../session/session';
import { say } from '../target/console';
import { TargetError } from '../target/errors';
import { RUN_ALL } from '../target/stops';
import type { LaunchSettings, MonitorCommand } from '../target/target';
import { connectUrl, isLoopback, LOOPBACK } from '../transport/address';
import { Listener, type SocketAddress } from '../transport/listener';
import { openStream } from '../transport/streams';
import type { ServerConfig } from './command-line';
import { Logs } from './logs';
import { sourceTrace } from './stack-trace';

const EXIT_COMMAND: MonitorCommand = {
  name: 'exit',
  usage: '',
  summary: 'End the server',
  run() {
    setImmediate(() => process.exit(0));
    return '';
  },
};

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

  constructor(private readonly config: ServerConfig) {
    const { address, profile, disabledPackets } = config;
    const warn = (message: string): void => this.warn(message);
    this.host = createHost({
      warn,
      wrapper: config.wrapper,
      reservedDescriptors: [
        ...(address.kind === 'stdio' ? [0, 1] : address.kind === 'descriptor' ? [address.fd] : []),
        ...(typeof config.portPipe === 'number' ? [config.portPipe] : []),
      ],
      exitedUnattended: () => this.exitIfDone(),
    });
    const plugins = loadPlugins(config.plugins, BUILT_IN_PLUGINS, warn);
    const dump = config.dump && createDumpTarget({ ...config.dump, plugins, files: this.host.files, say, warn });
    this.targets = dump
      ? { target: dump, claimDevice: () => undefined, suspendDevices: () => [] }
      : withAccelerators(this.host, { plugins, warn, view: config.view, deviceUrl: () => this.deviceUrl() });
    const logs = new Logs(config.logs);
    const disablesAll = disabledPackets.includes('threads');
    const disabled = disablesAll ? ['vCont', 'Tthread', 'qC', 'qfThreadInfo'] : disabledPackets;
    this.sessionOptions = {
      profile,
      table: new PacketTable(disabled.filter((name) => !name.startsWith('T'))),
      stopReplies: disabled.includes('T') ? 'signal-only' : disabled.includes('Tthread') ? 'without-thread' : 'full',
      offersSteps: !disabled.includes('vConts'),
      launchDefaults: this.launchSettings(),
      commands: [...(dump ? [] : [dumpCommand(this.host, this.targets)]), logs.command, EXIT_COMMAND],
      log: logs.packets,
      say,
      outputDescriptor: address.kind === 'stdio' ? 2 : 1,
      isNarrowLink: address.kind === 'stdio' || address.kind === 'serial',
      internalError: (error) => say(`accel-server: internal error: ${sourceTrace(error)}`),
      closed: (session) => this.sessionClosed(session),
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
      await this.listen(address, (socket) => this.accept(socket));
      this.startProgram();
      return this.announceListener(address);
    }
    if (view === 'separate')
      await this.listen({ kind: 'tcp', host: LOOPBACK, port: 0 }, (socket) => this.acceptDevice(socket));
    this.startProgram();
    this.isFinished = true;
    this.serveHost(await openStream(address));
  }

  private async listen(address: SocketAddress, accept: (socket: Socket) => void): Promise<void> {
    const listener = new Listener(address, {
      accept,
      allowedUsers: this.config.allowedUsers,
      refused: (why) => say(`accel-server: refused a connection: ${why}`),
    });
    await listener.open();
    this.listener = listener;
  }

  private announceListener(address: SocketAddress): void {
    const port = this.listener?.port;
    if (address.kind === 'tcp' && !isLoopback(address.host)) {
      this.warn(`anyone who can reach port ${port} on ${address.host} can run any code here, as this user`);
    }
    const { portPipe } = this.config;
    const file = typeof portPipe === 'string' ? encodeOsText(portPipe) : portPipe;
    if (file !== undefined) writeFileSync(file, `${address.kind === 'tcp' ? port : address.path}\0`);
    this.sayListening(address);
  }

  private sayListening(address: SocketAddress): void {
    say(
      address.kind === 'tcp'
        ? `Listening on port ${this.listener?.port}`
        : `Listening on ${address.path.replace('\0', '@')}`,
    );
  }

  private launchSettings(): LaunchSettings {
    const { environment, disableAslr, throughShell, profile } = this.config;
    const variables = environment.map(
      (assignment) => /^([^=]*)=?(.*)$/s.exec(assignment)?.slice(1) as [string, string],
    );
    return {
      environment: new Map(variables),
      stdio: [],
      forwardOutput: profile.showsProgramOutput,
      disableAslr,
      throughShell,
    };
  }

  private startProgram(): void {
    const { program, attach } = this.config;
    const { launcher } = this.host;
    if (program.length > 0) {
      if (this.config.address.kind === 'stdio')
        say('stdin/stdout redirected: the program reads /dev/null and writes to stderr');
      const settings = this.launchSettings();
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

  private accept(socket: Socket): void {
    const choose = (): void => {
      if (this.hostSession || this.isFinished) return this.acceptDevice(socket);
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

  private acceptDevice(socket: Socket): void {
    const target = this.hostSession && this.targets.claimDevice();
    if (target) return void this.deviceSessions.add(new Session(socket, target, this.sessionOptions));
    say('accel-server: refused a connection: a client is connected already, and no device is on offer');
    socket.destroy();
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
    this.sayListening(this.listener.address);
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
    const address = this.listener?.address;
    if (this.config.deviceUrl) return this.config.deviceUrl;
    if (address?.kind !== 'unix') return connectUrl(this.reachedAt, this.listener?.port ?? 0);
    return address.path.startsWith('\0')
      ? `unix-abstract-connect://${address.path.slice(1)}`
      : `unix-connect://${absolutePath(address.path)}`;
  }

  private warn(message: string): void {
    const line = `accel-server: ${message}`;
    say(line);
    // Over stdio, gdb shows our stderr by itself.
    if (this.config.address.kind !== 'stdio') this.hostSession?.output(Buffer.from(`${line}\n`));
  }
}

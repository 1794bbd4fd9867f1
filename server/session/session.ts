// One connection: a packet table on a Target.

import { closeSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { MalformedPacket } from '../../protocol/encoding';
import { MAX_PAYLOAD } from '../../protocol/framing';
import { formatThreadId } from '../../protocol/thread-id';
import type { ClientProfile } from '../clients/profile';
import type { Client } from '../target/client';
import { errnoOf, messageOf, noProgram, TargetError } from '../target/errors';
import type { RegisterInfo } from '../target/registers';
import type { Stop } from '../target/stops';
import type { LaunchSettings, MonitorCommand, Target } from '../target/target';
import { Connection, type PacketLog, type Reply } from './connection';
import { errorReply } from './error-reply';
import { type Features, initialFeatures } from './features';
import { NotificationQueue } from './notification-queue';
import { outputPackets } from './output';
import { UNSUPPORTED } from './packet';
import type { PacketTable } from './packet-table';
import { ReadAhead } from './read-ahead';
import { Selection } from './selection';
import { stopReply } from './stop-reply';
import { takeVanished } from './vanished-threads';

export interface SessionOptions {
  readonly table: PacketTable;
  /** For a client that does not show which it is. */
  readonly profile: ClientProfile;
  readonly launchDefaults: LaunchSettings;
  readonly commands: readonly MonitorCommand[];
  readonly log: PacketLog;
  /** Where `dprintf` prints. */
  readonly outputDescriptor: number;
  /** Each byte of a reply costs time: a serial line is slow, and gdb makes a system call for each byte from a pipe. */
  readonly isNarrowLink: boolean;
  /** The shorter forms are those of the oldest stubs, for testing clients. */
  readonly stopReplies: 'full' | 'without-thread' | 'signal-only';
  /** Without, `vCont?` leaves the steps out, for testing clients. */
  readonly offersSteps: boolean;
  /** To the server's own console. */
  say(line: string): void;
  /** A request failed in a way that nobody foresaw. */
  internalError(error: unknown): void;
  closed(session: Session): void;
}

export class Session implements Client {
  readonly options: Features;
  readonly connection: Connection;
  readonly selection: Selection;
  readonly launch: LaunchSettings;
  readonly stops: NotificationQueue<Stop>;
  readonly outputs: NotificationQueue<string>;
  readonly files = { open: new Set<number>(), viewedFrom: 0, readAhead: new ReadAhead() };
  readonly savedRegisters = new Map<number, () => void>();
  /** Objects that are being read in parts. Each is made once, so that its parts agree. */
  readonly documents = new Map<string, Buffer>();
  packetCount = 0;
  lastStop?: Stop;
  /** It answers the next resume, which gdb sends by itself. */
  heldStop?: Stop;
  /** Set while the client waits for a stop; says what an interrupt does. */
  awaited?: { interrupt(): void };
  /** The user has let the program run and has seen no stop since, though the client may be dealing with one. */
  isLetRun = false;
  /** The program was running when the client came, and was stopped only until that says which mode it wants. */
  wasFoundRunning = false;
  /** Looks for the process that the client waits to attach to. */
  attachPoll?: NodeJS.Timeout;
  /** Output that came while the client could not take it. */
  private heldOutput: Buffer[] = [];

  constructor(
    stream: Duplex,
    readonly target: Target,
    readonly server: SessionOptions,
  ) {
    this.options = initialFeatures(server.profile);
    this.selection = new Selection(target.threads);
    const { launchDefaults } = server;
    this.launch = {
      ...launchDefaults,
      environment: new Map(launchDefaults.environment),
      stdio: [...launchDefaults.stdio],
    };
    this.stops = new NotificationQueue(
      (stop) => stopReply(this, stop),
      (payload) => this.connection.notify(`Stop:${payload}`),
    );
    this.outputs = new NotificationQueue(String, (payload) => this.connection.notify(`Stdio:${payload}`));
    target.connect(this);
    this.connection = new Connection(stream, server.log, {
      packet: (payload) => this.respond(this.dispatch(payload)),
      oversizedPacket: () => this.respond(this.fail(new MalformedPacket(`a packet has at most ${MAX_PAYLOAD} bytes`))),
      interrupt: () => (this.awaited ?? target.execution)?.interrupt(),
      closed: () => this.close(),
    });
  }

  get registerLayout(): readonly RegisterInfo[] {
    return this.target.registerLayout(this.options.profile.dialect);
  }

  /** Another process has read the connection's first packets, and has left the last of them unanswered. */
  answerHandedOver(payload: string, acknowledges: boolean): void {
    this.connection.acknowledges = acknowledges;
    this.server.log.write?.('<-', payload);
    this.respond(this.dispatch(payload));
  }

  dispatch(payload: string): Reply | undefined {
    this.packetCount++;
    const entry = this.server.table.find(payload);
    try {
      return entry ? entry.handle(this, payload) : UNSUPPORTED;
    } catch (error) {
      const lacksProgram = entry?.actsOnProgram && this.target.threads.processes().length === 0;
      return this.fail(lacksProgram ? noProgram() : error, entry?.errorsInWords);
    }
  }

  fail(error: unknown, inWords = false): string {
    if (!(error instanceof TargetError || error instanceof MalformedPacket || errnoOf(error))) {
      this.server.internalError(error);
    }
    const isUnaskedText = inWords && this.options.profile.takesErrorTextUnasked;
    // gdb 13 drops these words.
    if (isUnaskedText) this.server.say(messageOf(error));
    return errorReply(error, isUnaskedText ? 'gdb' : this.options.errorText);
  }

  /** Notes a stop, and returns its reply. */
  adoptStop(stop: Stop): string {
    this.lastStop = stop;
    if (stop.kind === 'thread' && !this.options.nonStop) this.selection.select(stop.thread);
    return stopReply(this, stop);
  }

  stopped(stop: Stop): void {
    const { options } = this;
    if (stop.kind === 'thread' && !options.profile.readsStopReasons) this.explain(stop);
    if (!options.nonStop) this.awaited = undefined;
    if (options.reportsExitOf.size > 0 && this.tellOfVanished(stop)) return;
    const reply = this.adoptStop(stop);
    if (!options.notifiesStops) this.connection.send(reply);
    else for (const each of options.nonStop ? [stop] : this.withOtherThreads(stop)) this.stops.push(each);
  }

  /** The stop, and then one for each other thread of its process. */
  withOtherThreads(stop: Stop): Stop[] {
    if (stop.kind !== 'thread') return [stop];
    const others = this.target.threads
      .list()
      .filter((thread) => thread.pid === stop.thread.pid && thread !== stop.thread);
    return [stop, ...others.map((thread): Stop => ({ kind: 'thread', thread }))];
  }

  /** The client has killed or left the process, and must hear no more of it. */
  forgetProcess(pid: number): void {
    const isOther = (stop: Stop): boolean => !('thread' in stop) || stop.thread.pid !== pid;
    // The first has been sent, and waits for its acknowledgement.
    this.stops.events = this.stops.events.filter((stop, i) => i === 0 || isOther(stop));
    this.stops.deferred = this.stops.deferred.filter(isOther);
    if (this.lastStop && !isOther(this.lastStop)) this.lastStop = undefined;
    if (this.target.threads.processes().length === 0) this.awaited = undefined;
  }

  output(text: Buffer): void {
    if (this.options.nonStop) return; // gdb has no notification for it.
    this.heldOutput.push(text);
    if (this.awaited) this.flushOutput();
  }

  flushOutput(): void {
    for (const text of this.heldOutput.splice(0)) {
      for (const payload of outputPackets(text)) {
        if (this.options.notifiesStops) this.outputs.push(payload);
        else this.connection.send(payload);
      }
    }
  }

  /** Returns whether that has taken the place of the stop. */
  private tellOfVanished(stop: Stop): boolean {
    const exits = takeVanished(this, stop);
    const [first] = exits;
    if (this.options.nonStop) for (const exit of exits) this.stops.push(exit);
    if (!first || this.options.nonStop) return false;
    if (stop.kind !== 'thread') this.connection.send(this.adoptStop(first));
    else {
      // The exit itself would end gdb's command ahead of the stop. From this event it resumes, and drops such threads.
      this.heldStop = stop;
      this.selection.select(stop.thread);
      this.connection.send(`T05create:;thread:${formatThreadId(stop.thread, this.options.multiprocess)};`);
    }
    return true;
  }

  /** gdb's stop reply has no room for words, so those of the server go to its console first. */
  private explain({ thread: { reason, signalInfo } }: Extract<Stop, { kind: 'thread' }>): void {
    // gdb explains a host fault by itself, from the signal's information.
    const isOurs = reason.kind === 'notice' || (reason.kind === 'signal' && !signalInfo);
    if (isOurs && reason.description) this.output(Buffer.from(`${reason.description}\n`));
  }

  private respond(reply: Reply | undefined): void {
    if (reply !== undefined) this.connection.send(reply, true);
  }

  private close(): void {
    clearInterval(this.attachPoll);
    for (const fd of this.files.open) closeSync(fd);
    this.target.disconnect();
    this.server.closed(this);
  }
}

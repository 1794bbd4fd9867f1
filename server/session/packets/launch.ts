import { absolutePath } from '../../../bytes/paths';
import { MalformedPacket, textToHex } from '../../../protocol/encoding';
import {
  type Field,
  field,
  flag,
  hexBytes,
  hexNumber,
  hexText,
  optional,
  parseField,
  pid,
  type Syntax,
  text,
  wire,
} from '../../../protocol/syntax';
import { TargetError } from '../../target/errors';
import { CONTINUE } from '../../target/stops';
import type { Launcher, LaunchSettings, Thread } from '../../target/target';
import { NO_REPLY, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';

const ATTACH_POLL_MS = 5;

function setting<Values>(
  syntax: Syntax<Values>,
  summary: string,
  apply: (settings: LaunchSettings, values: Values) => void,
  advertises?: string,
): Packet {
  return packet({
    syntax,
    summary,
    advertises,
    needs: 'launcher',
    run({ launch }, values) {
      apply(launch, values);
      return OK;
    },
  });
}

function setVariable({ environment }: LaunchSettings, [assignment]: [string]): void {
  const at = assignment.indexOf('=');
  if (at < 1) throw new MalformedPacket('malformed packet: expected NAME=VALUE');
  environment.set(assignment.slice(0, at), assignment.slice(at + 1));
}

function redirect(fd: number): (settings: LaunchSettings, values: [string]) => void {
  return (settings, [path]) => {
    settings.stdio[fd] = path;
  };
}

function start(session: Session, thread: Thread): string {
  session.selection.select(thread);
  return session.adoptStop({ kind: 'thread', thread });
}

function launch(session: Session, launcher: Launcher, argv: readonly string[], argumentString?: string): string {
  const forwardOutput = session.options.profile.showsProgramOutput;
  return start(session, launcher.launch(argv, { ...session.launch, forwardOutput, argumentString }));
}

function attach(session: Session, launcher: Launcher, id: number): string {
  const reply = start(session, launcher.attach(id));
  if (!session.options.nonStop) return reply;
  // In non-stop mode gdb expects to find the threads running, and stops those that it wants.
  session.target.execution?.resume({
    actionFor: (thread) => (thread.pid === id ? CONTINUE : undefined),
    freesProcess: (candidate) => candidate === id,
  });
  return OK;
}

function onlyProcess(pids: readonly number[], name: string): number | undefined {
  if (pids.length > 1) throw new TargetError('refused', `several processes are named ${name}: ${pids.join(', ')}`);
  return pids[0];
}

function attachWhenStarted(session: Session, launcher: Launcher, name: string, ignored: readonly number[]): undefined {
  const finish = (reply: string): void => {
    clearInterval(session.attachPoll);
    session.awaited = undefined;
    session.connection.send(reply);
  };
  session.awaited = {
    interrupt: () => finish(session.fail(new TargetError('refused', `stopped waiting for ${name}`))),
  };
  clearInterval(session.attachPoll);
  session.attachPoll = setInterval(() => {
    try {
      const found = onlyProcess(
        launcher.processesNamed(name).filter((id) => !ignored.includes(id)),
        name,
      );
      if (found) finish(attach(session, launcher, found));
    } catch (error) {
      finish(session.fail(error));
    }
  }, ATTACH_POLL_MS);
  return NO_REPLY;
}

/** `A` has a length and an index before each argument. */
export const countedArguments: Field<string[]> = field('LENGTH,INDEX,HEXTEXT,...', '.+', (body) => {
  const parts = body.split(',');
  if (parts.length % 3) throw new MalformedPacket('malformed packet: expected LENGTH,INDEX,HEXTEXT');
  return parts.filter((_, i) => i % 3 === 2).map((digits) => parseField(hexText, digits));
});

/** Not a `list`: a separator at the end stands before an empty argument. */
const runArguments: Field<string[]> = field('HEXTEXT;...', '.*', (body) =>
  body.split(';').map((digits) => parseField(hexText, digits)),
);

const keepStopped: Field<boolean> = field('[1]', '1?', Boolean);

/** Those that a platform takes too. */
export const launchSettingPackets: Packet[] = [
  setting(wire`QEnvironment:${text}`, 'Sets a variable for the next launch.', setVariable),
  setting(wire`QEnvironmentHexEncoded:${hexText}`, 'The same, for any text.', setVariable, 'QEnvironmentHexEncoded+'),
  setting(
    wire`QEnvironmentUnset:${hexText}`,
    'Removes a variable for the next launch.',
    ({ environment }, [name]) => environment.set(name, undefined),
    'QEnvironmentUnset+',
  ),
  setting(
    wire`QEnvironmentReset`,
    'Forgets those changes.',
    ({ environment }) => environment.clear(),
    'QEnvironmentReset+',
  ),
  setting(wire`QSetSTDIN:${hexText}`, "Names a file for the program's input.", redirect(0)),
  setting(wire`QSetSTDOUT:${hexText}`, 'Names a file for its output.', redirect(1)),
  setting(wire`QSetSTDERR:${hexText}`, 'Names a file for its errors.', redirect(2)),
  setting(
    wire`QDisableRandomization:${flag}`,
    'Turns address randomization off or on.',
    (settings, [disableAslr]) => Object.assign(settings, { disableAslr }),
    'QDisableRandomization+',
  ),
  setting(wire`QSetDisableASLR:${flag}`, 'The same, for lldb.', (settings, [disableAslr]) =>
    Object.assign(settings, { disableAslr }),
  ),
  setting(
    wire`QStartupWithShell:${flag}`,
    'Launches through `$SHELL`, which reads its start-up files. It expands only an argument string.',
    (settings, [throughShell]) => Object.assign(settings, { throughShell }),
    'QStartupWithShell+',
  ),
  setting(wire`QLaunchArch:${text}`, 'Accepted; the program decides its architecture.', () => {}),
  setting(wire`QSetDetachOnError:${flag}`, 'Accepted; an attached program always outlives the server.', () => {}),
];

export const launchPackets: Packet[] = [
  packet({
    syntax: wire`vRun;${runArguments}`,
    summary:
      'Launches a program, stopped at its first instruction. With `single-inf-arg` its arguments are one string, for the shell.',
    needs: 'launcher',
    errorsInWords: true,
    advertises: ({ sendsArgumentString }) => [sendsArgumentString && 'single-inf-arg+'],
    run(session, [argv], launcher) {
      // Without words of ours, gdb says how to name the program.
      if (!argv[0] && !session.target.lastCommand?.() && session.options.errorText !== 'lldb') return 'E01';
      if (!session.options.sendsArgumentString) return launch(session, launcher, argv);
      if (argv.length > 2) throw new MalformedPacket('malformed packet: the arguments must be one string');
      return launch(session, launcher, argv.slice(0, 1), argv[1]);
    },
  }),
  packet({
    syntax: wire`qExecAndArgs`,
    summary: 'Gives the program and the arguments of the last launch, which gdb then uses for `run`.',
    needs: 'lastCommand',
    run(_, __, lastCommand) {
      const command = lastCommand();
      return command ? `S;${textToHex(command.program)};${textToHex(command.argumentString)};` : 'U';
    },
  }),
  packet({
    syntax: wire`A${countedArguments}`,
    summary: 'Launches a program, in the older way.',
    needs: 'launcher',
    run(session, [argv], launcher) {
      launch(session, launcher, argv);
      return OK;
    },
  }),
  packet({
    syntax: wire`R${hexNumber}`,
    summary: 'Kills every process, and launches the last program again. It has no reply.',
    needs: 'launcher',
    run(session, _, launcher) {
      for (const process of session.target.threads.processes()) session.target.execution?.kill(process.pid);
      session.lastStop = undefined;
      try {
        launch(session, launcher, []);
      } catch (error) {
        // The `?` that follows says that there is no program.
        if (!(error instanceof TargetError)) throw error;
      }
      return NO_REPLY;
    },
  }),
  packet({
    syntax: wire`qLaunchSuccess`,
    summary: 'Confirms that `A` worked.',
    needs: 'launcher',
    run({ selection }) {
      selection.thread();
      return OK;
    },
  }),
  packet({
    syntax: wire`vAttach;${pid}`,
    summary: 'Attaches to a process.',
    needs: 'launcher',
    errorsInWords: true,
    run: (session, [id], launcher) => attach(session, launcher, id),
  }),
  packet({
    syntax: wire`vAttachName;${hexText}`,
    summary: 'Attaches to the one process with this program name.',
    needs: 'launcher',
    run(session, [name], launcher) {
      const found = onlyProcess(launcher.processesNamed(name), name);
      if (!found) throw new TargetError('refused', `no process is named ${name}`);
      return attach(session, launcher, found);
    },
  }),
  packet({
    syntax: wire`vAttachWait;${hexText}`,
    summary: 'Attaches to the next process that starts with this name.',
    needs: 'launcher',
    run: (session, [name], launcher) => attachWhenStarted(session, launcher, name, launcher.processesNamed(name)),
  }),
  packet({
    syntax: wire`vAttachOrWait;${hexText}`,
    summary: 'Attaches to a process with this name, waiting for one if need be.',
    needs: 'launcher',
    run: (session, [name], launcher) => attachWhenStarted(session, launcher, name, []),
  }),
  packet({
    syntax: wire`qVAttachOrWaitSupported`,
    summary: 'Confirms `vAttachOrWait`.',
    needs: 'launcher',
    run: () => OK,
  }),
  packet({
    syntax: wire`qAttached${optional(':', pid)}`,
    summary: 'Says whether the process was attached to, and so should outlive the client.',
    run({ target, selection }, [id = selection.pid]) {
      return target.threads.processes().find((process) => process.pid === id)?.attached ? '1' : '0';
    },
  }),
  packet({
    syntax: wire`D${keepStopped}${optional(';', pid)}`,
    summary: 'Detaches from one process or from all. With `1` the process is left stopped.',
    needs: 'execution',
    run(session, [stopped, id], execution) {
      const pids = id === undefined ? session.target.threads.processes().map((process) => process.pid) : [id];
      for (const each of pids) {
        execution.detach(each, stopped);
        session.forgetProcess(each);
      }
      return OK;
    },
  }),
  packet({
    syntax: wire`qSupportsDetachAndStayStopped:`,
    summary: 'Confirms `D1`.',
    needs: 'launcher',
    run: () => OK,
  }),
  packet({
    syntax: wire`vKill;${pid}`,
    summary: 'Kills one process.',
    needs: 'execution',
    run(session, [id], execution) {
      // Without the multiprocess extensions gdb makes up the pid.
      const victim = session.options.multiprocess ? id : session.selection.pid;
      execution.kill(victim);
      session.forgetProcess(victim);
      return OK;
    },
  }),
  packet({
    syntax: wire`k`,
    summary: 'Kills every process. lldb is told of each exit; gdb expects no reply.',
    needs: 'execution',
    run(session, _, execution) {
      if (session.options.notifiesStops) session.connection.send(OK);
      for (const { pid: id } of session.target.threads.processes()) {
        const status = execution.kill(id);
        session.forgetProcess(id);
        if (session.options.profile.awaitsExitAfterKill) session.stopped({ kind: 'exited', pid: id, status });
      }
      return NO_REPLY;
    },
  }),
  packet({
    syntax: wire`I${hexBytes}`,
    summary: "Writes to the program's input, where its terminal is forwarded.",
    needs: 'launcher',
    run(_, [bytes], launcher) {
      launcher.writeInput(bytes);
      return OK;
    },
  }),
  setting(
    wire`QSetWorkingDir:${hexText}`,
    'Sets the directory of the next launch.',
    (settings, [directory]) => Object.assign(settings, { directory: directory || undefined }),
    'QSetWorkingDir+',
  ),
  packet({
    syntax: wire`qGetWorkingDir`,
    summary: 'Gives that directory.',
    needs: 'launcher',
    run: ({ launch: settings }) => textToHex(settings.directory ?? absolutePath()),
  }),
  ...launchSettingPackets,
];

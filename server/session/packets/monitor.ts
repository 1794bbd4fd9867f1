import { hexText, named, wire } from '../../../protocol/syntax';
import { messageOf, TargetError } from '../../target/errors';
import type { MonitorCommand } from '../../target/target';
import { errorReply } from '../error-reply';
import { outputPackets } from '../output';
import { OK, type Packet, packet } from '../packet';
import type { Session } from '../session';

function help(commands: readonly MonitorCommand[]): string {
  const lines = commands.map(({ name, usage, summary }) => `  ${`${name} ${usage}`.trim()}\n      ${summary}\n`);
  return `The following monitor commands are supported:\n  help\n      List these commands\n${lines.join('')}`;
}

/** Returns the reply. */
function runCommand(session: Session, line: string, print: (text: string) => void): string {
  const commands = [...session.target.commands, ...session.server.commands];
  const [name, ...words] = line.trim().split(/\s+/);
  const command: Pick<MonitorCommand, 'run' | 'answersInOnePacket'> | undefined =
    name === 'help' ? { run: () => help(commands) } : commands.find((candidate) => candidate.name === name);
  if (!command) throw new TargetError('refused', 'Unknown monitor command. "monitor help" lists them.');
  const hasProcess = session.target.threads.processes().length > 0;
  const output = command.run(words, hasProcess ? session.selection.viewpoint : { pid: 0 }, print);
  if (command.answersInOnePacket && session.options.profile.printsMonitorReply)
    return Buffer.from(output).toString('hex');
  print(output);
  return OK;
}

export const monitorPackets: Packet[] = [
  packet({
    syntax: wire`qRcmd,${named('COMMAND', hexText)}`,
    summary:
      'Runs a monitor command. Its output, or its complaint, comes in `O` packets before the reply. gdb gets that of `print`, `find` and the like as the reply.',
    run(session, [line]) {
      const print = (text: string): void => {
        for (const payload of outputPackets(Buffer.from(text))) session.connection.send(payload);
      };
      try {
        return runCommand(session, line, print);
      } catch (error) {
        if (!(error instanceof TargetError)) throw error;
        print(`${messageOf(error)}\n`);
        return errorReply(error, 'none');
      }
    },
  }),
];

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

function runCommand(session: Session, line: string, print: (text: string) => void): string {
  const commands = [...session.target.commands, ...session.server.commands];
  const [name, ...words] = line.trim().split(/\s+/);
  if (name === 'help') return help(commands);
  const command = commands.find((candidate) => candidate.name === name);
  if (!command) throw new TargetError('refused', 'Unknown monitor command. "monitor help" lists them.');
  const hasProcess = session.target.threads.processes().length > 0;
  return command.run(words, hasProcess ? session.selection.viewpoint : { pid: 0 }, print);
}

export const monitorPackets: Packet[] = [
  packet({
    syntax: wire`qRcmd,${named('COMMAND', hexText)}`,
    summary: 'Runs a monitor command. Its output, or its complaint, comes in `O` packets before the reply.',
    run(session, [line]) {
      const print = (text: string): void => {
        for (const payload of outputPackets(Buffer.from(text))) session.connection.send(payload);
      };
      try {
        print(runCommand(session, line, print));
        return OK;
      } catch (error) {
        if (!(error instanceof TargetError)) throw error;
        print(`${messageOf(error)}\n`);
        return errorReply(error, 'none');
      }
    },
  }),
];

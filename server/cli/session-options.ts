// What the command line means for each connection.
import { PacketTable } from '../session/packet-table';
import type { SessionOptions } from '../session/session';
import { say } from '../target/console';
import type { LaunchSettings, MonitorCommand } from '../target/target';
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

function launchSettings({ environment, directory, disableAslr, throughShell, profile }: ServerConfig): LaunchSettings {
  const variables = environment.map((assignment) => /^([^=]*)=?(.*)$/s.exec(assignment)?.slice(1) as [string, string]);
  return {
    environment: new Map(variables),
    directory,
    stdio: [],
    forwardOutput: profile.showsProgramOutput,
    disableAslr,
    throughShell,
  };
}

export function sessionOptionsFor(config: ServerConfig, closed: SessionOptions['closed']): SessionOptions {
  const { address, profile, disabledPackets } = config;
  const logs = new Logs(config.logs);
  const disablesAll = disabledPackets.includes('threads');
  const disabled = disablesAll ? ['vCont', 'Tthread', 'qC', 'qfThreadInfo'] : disabledPackets;
  return {
    profile,
    table: new PacketTable(disabled.filter((name) => !name.startsWith('T'))),
    stopReplies: disabled.includes('T') ? 'signal-only' : disabled.includes('Tthread') ? 'without-thread' : 'full',
    offersSteps: !disabled.includes('vConts'),
    launchDefaults: launchSettings(config),
    commands: [logs.command, EXIT_COMMAND],
    log: logs.packets,
    say,
    outputDescriptor: address.kind === 'stdio' ? 2 : 1,
    isNarrowLink: address.kind === 'stdio' || address.kind === 'serial',
    internalError: (error) => say(`accel-server: internal error: ${sourceTrace(error)}`),
    closed,
  };
}

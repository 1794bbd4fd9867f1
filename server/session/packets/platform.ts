// lldb's platform mode: a machine's processes, commands, and a server for each run.
import { basename } from 'node:path';
import { hex, MalformedPacket, textToHex } from '../../../protocol/encoding';
import { PACKET_SIZE } from '../../../protocol/framing';
import { encodeJson } from '../../../protocol/json';
import {
  decimal,
  field,
  hexNumber,
  hexText,
  named,
  optional,
  parseField,
  type Syntax,
  text,
  wire,
} from '../../../protocol/syntax';
import { messageOf, TargetError } from '../../target/errors';
import type { ListedProcess, Platform } from '../../target/platform';
import type { Reply } from '../connection';
import { keyValues, NO_REPLY, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';
import { filePackets } from './files';
import { handshakePackets, offers } from './handshake';
import { countedArguments, launchSettingPackets } from './launch';
import { platformFilePackets } from './platform-files';

const NO_TIMEOUT = 0xffffffff;
const NO_MORE = 'E04';
/** The rest of the list that each client is reading. */
const unlisted = new WeakMap<Session, ListedProcess[]>();

const NAME_MATCHES: ReadonlyMap<string, (name: string, wanted: string) => boolean> = new Map(
  Object.entries({
    equals: (name: string, wanted: string) => name === wanted,
    starts_with: (name: string, wanted: string) => name.startsWith(wanted),
    ends_with: (name: string, wanted: string) => name.endsWith(wanted),
    contains: (name: string, wanted: string) => name.includes(wanted),
    regex: (name: string, wanted: string) => compile(wanted).test(name),
  }),
);
const NUMBER_KEYS = { pid: 'pid', parent_pid: 'parent', uid: 'uid', gid: 'gid', euid: 'euid', egid: 'egid' } as const;

function compile(pattern: string): RegExp {
  try {
    return new RegExp(pattern);
  } catch (error) {
    throw new MalformedPacket(messageOf(error));
  }
}

const criteria = field('[:KEY:VALUE;...]', '(?::.*)?', (body) => {
  return new Map(Array.from(body.slice(1).matchAll(/([^:;]+):([^;]*)/g), ([, key = '', value = '']) => [key, value]));
});

/** Those that are traced already cannot be attached to, and would only make a name ambiguous. */
function matchingProcesses(platform: Platform, wanted: ReadonlyMap<string, string>): ListedProcess[] {
  const matchName = NAME_MATCHES.get(wanted.get('name_match') ?? 'equals');
  if (!matchName)
    throw new MalformedPacket(`malformed packet: name_match is one of ${[...NAME_MATCHES.keys()].join()}`);
  const name = wanted.has('name') ? basename(parseField(hexText, wanted.get('name') ?? '')) : undefined;
  const architecture = wanted.get('triple')?.split('-')[0];
  const user = process.getuid?.();
  const showsAll = user === 0 || wanted.get('all_users') === '1';
  return platform
    .processes()
    .filter(
      (each) =>
        !each.isTraced &&
        (showsAll || each.uid === user) &&
        (name === undefined || matchName(basename(each.path), name)) &&
        (!architecture || each.triple?.startsWith(`${architecture}-`)) &&
        Object.entries(NUMBER_KEYS).every(([key, own]) => !wanted.has(key) || Number(wanted.get(key)) === each[own]),
    );
}

function describe({ pid, parent, uid, gid, euid, egid, argv, triple }: ListedProcess, name: string): string {
  const texts = { name: textToHex(name), args: argv.map(textToHex).join('-'), triple: triple && textToHex(triple) };
  return keyValues({ pid, ppid: parent, uid, gid, euid, egid, ...texts });
}

function nextProcess(session: Session): string {
  const next = unlisted.get(session)?.shift();
  return next ? describe(next, next.path) : NO_MORE;
}

function replyLater(session: Session, reply: Promise<Reply>): undefined {
  reply.catch((error) => session.fail(error)).then((settled) => session.connection.send(settled));
  return NO_REPLY;
}

function accountPacket(kind: 'user' | 'group', syntax: Syntax<[number]>): Packet {
  return packet({
    syntax,
    summary: `Gives a ${kind}'s name.`,
    needs: 'platform',
    run(_, [id], platform) {
      const name = platform.accountName(kind, id);
      if (name === undefined) throw new TargetError('refused', `no ${kind} has the id ${id}`);
      return textToHex(name);
    },
  });
}

function startedPid({ started }: Platform): number {
  if (!started) throw new TargetError('no-current-process', 'no program has been started');
  return started;
}

export const platformPackets: Packet[] = [
  packet({
    syntax: wire`qSupported${offers}`,
    summary: "As a connection's first question, it shows that the client wants a run or a device, which takes it over.",
    needs: 'platform',
    run({ packetCount, connection }, [list], platform) {
      if (packetCount > (connection.acknowledges ? 1 : 2)) return `PacketSize=${hex(PACKET_SIZE)};qEcho+`;
      platform.handOver(`qSupported:${list.join(';')}`, connection.acknowledges);
      return NO_REPLY;
    },
  }),
  packet({
    syntax: wire`qLaunchGDBServer;${text}`,
    summary: "Starts the server of one run, and gives its pid, with the platform's own port or socket.",
    needs: 'platform',
    run: (session, _, platform) =>
      replyLater(
        session,
        platform
          .startRun()
          .then(({ pid, port, socket }) => keyValues({ pid, port, socket_name: socket && textToHex(socket) })),
      ),
  }),
  packet({
    syntax: wire`qQueryGDBServer`,
    summary: "The same, for the program of the server's command line.",
    needs: 'platform',
    run: (session, _, platform) =>
      replyLater(
        session,
        platform
          .startWaitingRun()
          .then((run) => (run ? encodeJson([{ port: run.port, socket_name: run.socket }]) : NO_MORE)),
      ),
  }),
  packet({
    syntax: wire`qKillSpawnedProcess:${decimal}`,
    summary: 'Ends a run or a program that this client has started.',
    needs: 'platform',
    run(_, [pid], platform) {
      platform.kill(pid);
      return OK;
    },
  }),
  packet({
    syntax: wire`A${countedArguments}`,
    summary: 'Starts a program that is not debugged.',
    needs: 'platform',
    run: (session, [argv], platform) =>
      replyLater(
        session,
        platform.start(argv, session.launch).then(() => OK),
      ),
  }),
  packet({
    syntax: wire`qLaunchSuccess`,
    summary: 'Confirms that `A` worked.',
    needs: 'platform',
    run(_, __, platform) {
      startedPid(platform);
      return OK;
    },
  }),
  packet({
    syntax: wire`qC`,
    summary: 'Gives its pid, or 0.',
    needs: 'platform',
    run: (_, __, { started = 0 }) => `QC${hex(started)}`,
  }),
  packet({
    syntax: wire`qPlatform_shell:${named('COMMAND', hexText)},${named('SECONDS', hexNumber)}${optional(',', named('PATH', hexText))}`,
    summary: 'Runs a shell command, and gives its status, its signal and its output.',
    needs: 'platform',
    run: (session, [command, seconds, directory], platform) =>
      replyLater(
        session,
        platform
          .shell(command, directory, seconds === NO_TIMEOUT || seconds === 0 ? undefined : seconds)
          .then((result) =>
            result
              ? { prefix: `F,${hex(result.code)},${hex(result.signal)},`, data: result.output, asHex: false }
              : 'F,ffffffff',
          ),
      ),
  }),
  packet({
    syntax: wire`qfProcessInfo${criteria}`,
    summary: 'Gives the first process that matches by name, ids or architecture, and is not being traced.',
    needs: 'platform',
    run(session, [wanted], platform) {
      unlisted.set(session, matchingProcesses(platform, wanted));
      return nextProcess(session);
    },
  }),
  packet({ syntax: wire`qsProcessInfo`, summary: 'Gives the next.', needs: 'platform', run: nextProcess }),
  packet({
    syntax: wire`qProcessInfoPID:${decimal}`,
    summary: 'Describes one process, with a path that leads to its own program.',
    needs: 'platform',
    run(_, [pid], platform) {
      const found = platform.process(pid);
      if (!found) throw new TargetError('no-process', `there is no process ${pid}`);
      return describe(found, found.file);
    },
  }),
  accountPacket('user', wire`qUserName:${decimal}`),
  accountPacket('group', wire`qGroupName:${decimal}`),
  ...platformFilePackets,
];

const SHARED_HANDSHAKE = /^(QStartNoAckMode|QEnableErrorStrings|qHostInfo|qEcho)/;

/** All that a platform's connection answers. */
export const platformTable: Packet[] = [
  ...platformPackets,
  ...handshakePackets.filter(({ syntax }) => SHARED_HANDSHAKE.test(syntax.prefix)),
  ...filePackets.filter(({ syntax }) => syntax.prefix.startsWith('vFile:')),
  ...launchSettingPackets.map((entry) => ({ ...entry, needs: 'platform' as const })),
];

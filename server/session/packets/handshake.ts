import { hostname, release, version } from 'node:os';
import { hex, textToHex } from '../../../protocol/encoding';
import { PACKET_SIZE } from '../../../protocol/framing';
import { type Field, field, text, wire } from '../../../protocol/syntax';
import { LLDB } from '../../clients/profile';
import { profileOptions } from '../../target/client';
import { TRIPLE } from '../../target/x86-64-layout';
import { negotiate } from '../features';
import { advertisements, keyValues, NO_REPLY, OK, type Packet, packet, UNSUPPORTED } from '../packet';

export const MACHINE_FIELDS = { triple: textToHex(TRIPLE), ptrsize: 8, endian: 'little' } as const;

/** lldb waits no longer for a shell command than for any other reply. */
const PLATFORM_TIMEOUT_SECONDS = 60;

export const offers: Field<string[]> = field('[:FEATURE;...]', '(?:[:;].*)?', (list) => list.slice(1).split(';'));

export const handshakePackets: Packet[] = [
  packet({
    syntax: wire`qSupported${offers}`,
    summary: 'Settles the features and the dialect. Asking again changes nothing else.',
    advertises: (features) => [
      `PacketSize=${hex(PACKET_SIZE)}`,
      features.profile.usesNativeSignals && 'native-signals+',
      features.errorText === 'gdb' && 'error-message+',
      features.multiprocess && 'multiprocess+',
    ],
    run({ options, server, target }, [clientOffers]) {
      negotiate(options, clientOffers);
      const served = server.table.all.filter(({ needs }) => !needs || target[needs]);
      return served.flatMap((entry) => advertisements(entry, options)).join(';');
    },
  }),
  packet({
    syntax: wire`vMustReplyEmpty`,
    summary:
      'Gets the empty reply. Between `qSupported` and `QStartNoAckMode` it marks gdb itself, whose replies are then run-length encoded.',
    run({ options, connection }) {
      // A home-made client that passes for gdb may not know how to decode them.
      connection.shortensRuns = options.isNegotiated && connection.acknowledges && options.profile.prefersShortenedRuns;
      return UNSUPPORTED;
    },
  }),
  packet({
    syntax: wire`QStartNoAckMode`,
    summary: 'Ends acknowledgements and checksum checks.',
    advertises: 'QStartNoAckMode+',
    run({ connection }) {
      connection.send(OK);
      connection.acknowledges = false;
      return NO_REPLY;
    },
  }),
  packet({
    syntax: wire`!`,
    summary: 'Extended mode: the server outlives its programs.',
    run({ options }) {
      options.extended = true;
      return OK;
    },
  }),
  packet({
    syntax: wire`QEnableErrorStrings`,
    summary: 'Errors carry their message from now on.',
    run({ options }) {
      options.errorText = 'lldb';
      return OK;
    },
  }),
  packet({
    syntax: wire`QThreadSuffixSupported`,
    summary: 'Register packets may name their thread.',
    advertises: ({ profile }) => [profile.knowsLldbExtensions && 'QThreadSuffixSupported+'],
    run: () => OK,
  }),
  packet({
    syntax: wire`QListThreadsInStopReply`,
    summary: "Stop replies list every thread, with its pc and reason, in lldb's dialect.",
    advertises: ({ profile }) => [profile.knowsLldbExtensions && 'QListThreadsInStopReply+'],
    run({ options }) {
      Object.assign(options, profileOptions(LLDB), { listsThreadsInStops: true });
      return OK;
    },
  }),
  packet({
    syntax: wire`qHostInfo`,
    summary: 'Describes the machine.',
    run: ({ target }) =>
      keyValues({
        ...MACHINE_FIELDS,
        watchpoint_exceptions_received: 'after',
        os_version: /^[\d.]*\d/.exec(release())?.[0],
        os_build: textToHex(release()),
        os_kernel: textToHex(version()),
        hostname: textToHex(hostname()),
        default_packet_timeout: target.platform && PLATFORM_TIMEOUT_SECONDS,
      }),
  }),
  packet({
    syntax: wire`qEcho:${{ ...text, decode: String }}`,
    summary: 'Repeats the packet, so that lldb can get back in step after a timeout.',
    advertises: ({ profile }) => [profile.knowsLldbExtensions && 'qEcho+'],
    run: (_, [echo]) => `qEcho:${echo}`,
  }),
];

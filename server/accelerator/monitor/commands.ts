import { hexAddress } from '../../target/errors';
import { wordValue } from '../../target/registers';
import type { MonitorCommand, Viewpoint } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { MAX_THREADS } from '../facade/device-threads';
import { inSpace } from '../facade/lane-windows';
import type { ShownDevice } from '../facade/shown-device';
import { volume } from '../model/coordinates';
import { describeFault } from '../model/describe-fault';
import type { DeviceModel } from '../model/device-model';
import type { PluginSet } from '../plugin-loader';
import { answerAsJson, progressAsJson } from './answers';
import { complaint, namedLane, needLane, parseNumber, parseSwitch } from './arguments';
import { breakpoints, condition, filter } from './filters';
import { find, focus, Inquiry, print, SlicedWork } from './inquiries';
import { disassemble } from './instructions';
import { describeWhere, describeWhereAcross } from './where';

const MAX_READ = 65536;
const BYTES_PER_LINE = 16;
/** Half of the threads that are listed. */
const MAX_PINS = 128;
/** Enough for each of a process's devices to have some. */
const MIN_THREADS = 16;
/** A whole grid may fault at once. */
export const MAX_LISTED_FAULTS = 16;
const NO_KERNEL = 'No kernel is running.\n';
const IN_ONE_PACKET = ['print', 'find', 'more', 'json', 'breakpoints'];
const LANE = '[device N] [block B thread T]';

export interface CommandContext {
  readonly plugins: PluginSet;
  devices(): readonly ShownDevice[];
  /** What is set before a device exists applies to it once it does. */
  readonly settings: LaneSettings;
  /** In the separate view. */
  url?(): string;
}

function listDevices({ plugins, devices, url }: CommandContext, { thread }: Viewpoint): string {
  const lines = devices().map(({ model, threads }, i) => {
    const spaces = model.plugin.spaces.map(({ name }) => name).join(', ');
    const connection = url ? url() : 'this connection';
    const isSelected = devices().length > 1 && threads.known().some((each) => each === thread);
    return `Device ${i}: ${model.device.name} (plugin ${model.plugin.name}, process ${threads.pid}) on ${connection}\n  address spaces: ${spaces}\n${isSelected ? '  has the selected thread\n' : ''}`;
  });
  if (lines.length === 0)
    lines.push(`No device yet. Plugins: ${plugins.loaded.map(({ name }) => name).join(', ') || 'none'}\n`);
  return [...lines, ...[...plugins.problems].map(([name, problem]) => `Plugin ${name} ${problem}\n`)].join('');
}

/** With several devices, each one's part has a heading. */
function forEachDevice(devices: readonly ShownDevice[], describe: (shown: ShownDevice) => string): string {
  const parts = devices.map(describe).map((text, i) => (text && devices.length > 1 ? `Device ${i}:\n${text}` : text));
  return parts.join('') || NO_KERNEL;
}

function where(devices: readonly ShownDevice[], print: (text: string) => void): string {
  const pids = new Set(devices.map(({ threads }) => threads.pid));
  if (pids.size <= 1) return forEachDevice(devices, ({ model }) => describeWhere(model, print));
  const modelsOf = (pid: number): DeviceModel[] =>
    devices.flatMap(({ threads, model }) => (threads.pid === pid ? model : []));
  return describeWhereAcross(new Map([...pids].map((pid) => [pid, modelsOf(pid)])), print) || NO_KERNEL;
}

function kernels({ model }: ShownDevice): string {
  const waves = model.waves();
  const lines = model.device.launches().map(({ id, entry, grid, block, blocksDone, cluster }) => {
    const resident = new Set(waves.filter(({ launch }) => launch.id === id).map(({ blockIndex }) => blockIndex.join()))
      .size;
    const done = blocksDone === undefined ? '' : `, ${blocksDone} done`;
    const progress = resident || blocksDone ? `${resident} of ${volume(grid)} blocks resident${done}` : 'queued';
    return `${model.modules.functionName(entry)} grid(${grid}) block(${block})${cluster ? ` cluster(${cluster})` : ''}: ${progress}\n`;
  });
  return lines.join('');
}

function listFaults(devices: readonly ShownDevice[]): string {
  const lines = devices.flatMap((shown) => {
    const faults = shown.faults();
    const listed = faults.slice(0, MAX_LISTED_FAULTS).flatMap((fault) => {
      const lane = shown.model.lane(fault.lane);
      return lane ? describeFault(fault, lane) : [];
    });
    const more = faults.length - MAX_LISTED_FAULTS;
    return more > 0 ? [...listed, `... and ${more} more waves with a fault`] : listed;
  });
  return `${lines.join('\n') || 'No wave has a fault.'}\n`;
}

function read(
  devices: readonly ShownDevice[],
  [name = '', addressWord, lengthWord, ...rest]: readonly string[],
  from: Viewpoint,
): string {
  const chosen = namedLane(devices, from, rest);
  const { spaces, device } = chosen.shown.model;
  const space = spaces.named(name);
  const at = inSpace(spaces.list, space, parseNumber(addressWord, 'the address'));
  const length = Number(parseNumber(lengthWord, 'the length'));
  if (length > MAX_READ) throw complaint(`this command reads at most ${MAX_READ} bytes`);
  const bytes = device.readMemory(at, length, space.scope === 'device' ? undefined : needLane(chosen).id);
  const lines = Array.from({ length: Math.ceil(bytes.length / BYTES_PER_LINE) }, (_, i) => {
    const row = bytes.toString('hex', i * BYTES_PER_LINE, (i + 1) * BYTES_PER_LINE);
    return `${hexAddress(at.address + BigInt(i * BYTES_PER_LINE))}:${row.replace(/../g, ' $&')}\n`;
  });
  return (
    lines.join('') +
    (bytes.length < length ? `${name} memory ends at ${hexAddress(at.address + BigInt(bytes.length))}\n` : '')
  );
}

function registers(devices: readonly ShownDevice[], words: readonly string[], from: Viewpoint): string {
  const lane = needLane(namedLane(devices, from, words));
  const lines = lane.model.plugin.registers.flatMap(({ name, type }) => {
    const bytes = lane.model.device.readRegister(lane.id, name);
    return bytes
      ? `${name.padEnd(8)}${hexAddress(wordValue(bytes))}${type === 'float' ? ` (${bytes.readFloatLE()})` : ''}\n`
      : [];
  });
  return `${lane.name()}\n${'pc'.padEnd(8)}${hexAddress(lane.pc)}\n${lines.join('')}`;
}

function pin(devices: readonly ShownDevice[], words: readonly string[], from: Viewpoint): string {
  const chosen = namedLane(devices, from, words);
  const { threads } = chosen.shown;
  const { id } = needLane(chosen);
  if (threads.pinned.size >= MAX_PINS) throw complaint(`at most ${MAX_PINS} lanes can be pinned`);
  const thread = threads.threadFor(id);
  threads.pin(thread);
  return `Pinned ${thread.name()} as thread ${thread.tid}. lldb and IDEs list it from their next stop on.\n`;
}

function unpin(devices: readonly ShownDevice[], words: readonly string[], from: Viewpoint): string {
  const chosen = words[0] === 'all' ? undefined : namedLane(devices, from, words);
  const thread = chosen?.shown.threads.ofLane(needLane(chosen).id);
  if (chosen && !(thread && chosen.shown.threads.pinned.has(thread))) throw complaint('that lane is not pinned');
  for (const { threads } of devices) for (const each of thread ? [thread] : [...threads.pinned]) threads.unpin(each);
  return thread ? `Unpinned ${thread.name()}.\n` : 'No lane is pinned now.\n';
}

function everyLane(settings: LaneSettings, words: readonly string[]): string {
  settings.reportsOneLane = !parseSwitch(words);
  return settings.reportsOneLane
    ? 'A breakpoint is now hit by one lane of each wave. A condition that the client tests sees only that lane.\n'
    : 'A breakpoint is now hit by every lane that reaches it.\n';
}

function maxThreads(settings: LaneSettings, [word]: readonly string[]): string {
  const count = Number(parseNumber(word, 'the count'));
  if (count < MIN_THREADS || count > MAX_THREADS) throw complaint(`the count must be ${MIN_THREADS} to ${MAX_THREADS}`);
  settings.maxThreads = count;
  return `After the next continue, at most ${count} waves are listed as threads.\n`;
}

function breakOnLaunch({ settings, devices }: CommandContext, words: readonly string[]): string {
  settings.breaksOnLaunch = parseSwitch(words);
  for (const { driver } of devices()) driver.updateLaunchBreaks();
  return settings.breaksOnLaunch
    ? 'Every kernel now stops at its entry.\n'
    : 'Kernels no longer stop at their entry.\n';
}

export function deviceCommands(context: CommandContext): MonitorCommand[] {
  const { devices } = context;
  let sliced: SlicedWork | undefined;
  const slices = (): SlicedWork => (sliced ??= new SlicedWork());
  const inquire = (ask: typeof find, words: readonly string[], from: Viewpoint): string =>
    slices().start(ask(new Inquiry(devices(), from, {}), words));
  const table: [string, string, string, MonitorCommand['run']][] = [
    [
      'devices',
      '',
      'List the devices and their connections, and plugins that do not work',
      (_, from) => listDevices(context, from),
    ],
    ['kernels', '', 'List running and queued kernels', () => forEachDevice(devices(), kernels)],
    ['faults', '', 'List the faults that waves stand at', () => listFaults(devices())],
    ['where', '', 'Group all resident lanes by call stack', (_, __, print) => where(devices(), print)],
    [
      'print',
      'EXPR [block | all]',
      'Show an expression in each lane of the wave, of its block, or of all blocks',
      (words, from) => inquire(print, words, from),
    ],
    ['find', 'EXPR', 'List the resident lanes where an expression holds', (words, from) => inquire(find, words, from)],
    ['more', '', 'Go on with a long print or find', () => slices().more()],
    [
      'focus',
      '[device N] block B thread T | LANE',
      'Have the next resume stop in that lane at once',
      (words, from) => focus(devices(), words, from),
    ],
    [
      'pin',
      '[device N] block B thread T',
      'List that lane as a thread of its own',
      (words, from) => pin(devices(), words, from),
    ],
    ['unpin', '[device N] block B thread T | all', 'Undo that', (words, from) => unpin(devices(), words, from)],
    [
      'filter',
      'EXPR | off',
      'Stop at device breakpoints only in lanes where an expression holds',
      (words, from) => filter(context.settings, words, from),
    ],
    [
      'condition',
      'FILE:LINE EXPR | off',
      'The same for the breakpoint on one line',
      (words) => condition(context.settings, devices(), words),
    ],
    [
      'every-lane',
      'on | off',
      'Report the hit of every lane, which is the default, or of one lane for each wave',
      (words) => everyLane(context.settings, words),
    ],
    [
      'max-threads',
      'COUNT',
      'List fewer waves as threads, which makes each step quicker',
      (words) => maxThreads(context.settings, words),
    ],
    ['break-on-launch', 'on | off', 'Stop at the entry of every kernel', (words) => breakOnLaunch(context, words)],
    ['read', `SPACE ADDRESS LENGTH ${LANE}`, 'Read an address space', (words, from) => read(devices(), words, from)],
    [
      'why',
      '',
      'Say why the last request about a device failed',
      () => `${context.settings.lastRefusal ?? 'None has failed'}\n`,
    ],
    ['registers', LANE, "Show a lane's registers", (words, from) => registers(devices(), words, from)],
    [
      'disassemble',
      '[ADDRESS [COUNT]]',
      "Show the device's real instructions",
      (words, from) => disassemble(devices(), words, from),
    ],
    [
      'breakpoints',
      'JSON',
      "For companions: give the server the breakpoints' conditions",
      (words) => breakpoints(context.settings, devices(), words),
    ],
    [
      'json',
      'JSON',
      'For companions and editors: answer a question with data',
      (words, from) => slices().start(answerAsJson(devices(), words, from), progressAsJson),
    ],
  ];
  return table.map(([name, usage, summary, run]) => ({
    name,
    usage,
    summary,
    run,
    answersInOnePacket: IN_ONE_PACKET.includes(name),
  }));
}

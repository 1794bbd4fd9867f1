import { hexAddress } from '../../target/errors';
import { wordValue } from '../../target/registers';
import type { MonitorCommand, Viewpoint } from '../../target/target';
import { volume } from '../device/coordinates';
import type { LaneSettings } from '../device/device-context';
import type { DeviceRun } from '../device/device-run';
import { MAX_THREADS } from '../device/device-threads';
import type { PluginSet } from '../plugin-loader';
import { complaint, currentLane, namedLane, needLane, parseNumber, parseSwitch } from './arguments';
import { parseLaneFilter } from './lane-filter';
import { describeWhere } from './where';

const MAX_READ = 65536;
const BYTES_PER_LINE = 16;
const DEFAULT_INSTRUCTIONS = 8n;
const MAX_INSTRUCTIONS = 10_000;
const MAX_PINS = MAX_THREADS / 2;
const LANE = '[device N] [block B thread T]';

export interface CommandContext {
  readonly plugins: PluginSet;
  runs(): readonly DeviceRun[];
  /** What is set before a device exists applies to it once it does. */
  readonly settings: LaneSettings;
  /** In the separate view. */
  url?(): string;
}

function devices({ plugins, runs, url }: CommandContext, { thread }: Viewpoint): string {
  const lines = runs().map(({ state, threads }, i) => {
    const spaces = state.plugin.spaces.map(({ name }) => name).join(', ');
    const connection = url ? url() : 'this connection';
    const isSelected = runs().length > 1 && threads.known().some((each) => each === thread);
    return `Device ${i}: ${state.device.name} (plugin ${state.plugin.name}, process ${threads.pid}) on ${connection}\n  address spaces: ${spaces}\n${isSelected ? '  has the selected thread\n' : ''}`;
  });
  if (lines.length === 0)
    lines.push(`No device yet. Plugins: ${plugins.loaded.map(({ name }) => name).join(', ') || 'none'}\n`);
  return [...lines, ...[...plugins.problems].map(([name, problem]) => `Plugin ${name} ${problem}\n`)].join('');
}

/** With several devices, each one's part has a heading. */
function forEachDevice(runs: readonly DeviceRun[], describe: (run: DeviceRun) => string): string {
  const parts = runs.map(describe).map((text, i) => (text && runs.length > 1 ? `Device ${i}:\n${text}` : text));
  return parts.join('') || 'No kernel is running.\n';
}

function kernels({ state }: DeviceRun): string {
  const waves = state.waves();
  const lines = state.device.launches().map(({ id, entry, grid, block, blocksDone }) => {
    const resident = new Set(waves.filter(({ launch }) => launch.id === id).map(({ blockIndex }) => blockIndex.join()))
      .size;
    const done = blocksDone === undefined ? '' : `, ${blocksDone} done`;
    const progress = resident || blocksDone ? `${resident} of ${volume(grid)} blocks resident${done}` : 'queued';
    return `${state.modules.functionName(entry)} grid(${grid}) block(${block}): ${progress}\n`;
  });
  return lines.join('');
}

function read(
  runs: readonly DeviceRun[],
  [name = '', addressWord, lengthWord, ...rest]: readonly string[],
  from: Viewpoint,
): string {
  const chosen = namedLane(runs, from, rest);
  const { spaces, device } = chosen.run.state;
  const space = spaces.named(name);
  const at = spaces.inSpace(space, parseNumber(addressWord, 'the address'));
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

function registers(runs: readonly DeviceRun[], words: readonly string[], from: Viewpoint): string {
  const lane = needLane(namedLane(runs, from, words));
  const lines = lane.state.plugin.registers.flatMap(({ name, type }) => {
    const bytes = lane.state.device.readRegister(lane.id, name);
    return bytes
      ? `${name.padEnd(8)}${hexAddress(wordValue(bytes))}${type === 'float' ? ` (${bytes.readFloatLE()})` : ''}\n`
      : [];
  });
  return `${lane.name()}\n${'pc'.padEnd(8)}${hexAddress(lane.pc)}\n${lines.join('')}`;
}

function disassemble(runs: readonly DeviceRun[], [addressWord, countWord]: readonly string[], from: Viewpoint): string {
  const current = currentLane(runs, from);
  let address = addressWord ? parseNumber(addressWord, 'the address') : needLane(current).pc;
  const count = countWord ? parseNumber(countWord, 'the count') : DEFAULT_INSTRUCTIONS;
  if (count > MAX_INSTRUCTIONS) throw complaint(`this command shows at most ${MAX_INSTRUCTIONS} instructions`);
  const { state } = [current.run, ...runs].find((run) => run.state.modules.at(address)) ?? current.run;
  if (!state.modules.at(address)) throw complaint(`there is no device code at ${hexAddress(address)}`);
  if (!state.device.disassemble) throw complaint(`plugin ${state.plugin.name} has no disassembler`);
  // lldb's threads may be shown one byte into their instruction.
  address -= address % BigInt(state.device.conventions.instructionAlignment);
  let text = '';
  for (
    let left = count, module = state.modules.at(address);
    left > 0 && module;
    left--, module = state.modules.at(address)
  ) {
    const instruction = state.device.disassemble(address, module.code.bytesFrom(address - module.bias));
    const place = module.describe(address)[0]?.place;
    text += `${address === current.lane?.pc ? '=>' : '  '} ${hexAddress(address)}: ${place ? `${instruction.text.padEnd(32)} # ${place}` : instruction.text}\n`;
    address += BigInt(instruction.size);
  }
  return text;
}

function pin(runs: readonly DeviceRun[], words: readonly string[], from: Viewpoint): string {
  const chosen = namedLane(runs, from, words);
  const { threads } = chosen.run;
  const { id } = needLane(chosen);
  if (threads.pinned.size >= MAX_PINS) throw complaint(`at most ${MAX_PINS} lanes can be pinned`);
  const thread = threads.threadFor(id);
  threads.pinned.add(thread);
  threads.unfold();
  return `Pinned ${thread.name()} as thread ${thread.tid}. lldb and IDEs list it from their next stop on.\n`;
}

function unpin(runs: readonly DeviceRun[], words: readonly string[], from: Viewpoint): string {
  const chosen = words[0] === 'all' ? undefined : namedLane(runs, from, words);
  const thread = chosen?.run.threads.ofLane(needLane(chosen).id);
  if (chosen && !(thread && chosen.run.threads.pinned.has(thread))) throw complaint('that lane is not pinned');
  for (const { threads } of runs) for (const each of thread ? [thread] : [...threads.pinned]) threads.unpin(each);
  return thread ? `Unpinned ${thread.name()}.\n` : 'No lane is pinned now.\n';
}

function filter(settings: LaneSettings, words: readonly string[]): string {
  const text = words.join(' ');
  if (text !== '') settings.filter = text === 'off' ? undefined : { text, accepts: parseLaneFilter(text) };
  const current = settings.filter;
  return current ? `Device breakpoints stop only lanes where ${current.text}\n` : 'Device breakpoints stop any lane.\n';
}

function everyLane(settings: LaneSettings, words: readonly string[]): string {
  settings.offersEveryLane = parseSwitch(words);
  return settings.offersEveryLane
    ? 'A hit that lldb looks at and passes over now comes again for the next lane.\n'
    : 'A hit comes again for the next lane only after a false comparison.\n';
}

function breakOnLaunch({ settings, runs }: CommandContext, words: readonly string[]): string {
  settings.breaksOnLaunch = parseSwitch(words);
  for (const { driver } of runs()) driver.updateLaunchBreaks();
  return settings.breaksOnLaunch
    ? 'Every kernel now stops at its entry.\n'
    : 'Kernels no longer stop at their entry.\n';
}

export function deviceCommands(context: CommandContext): MonitorCommand[] {
  const { runs } = context;
  const table: [string, string, string, MonitorCommand['run']][] = [
    [
      'devices',
      '',
      'List the devices and their connections, and plugins that do not work',
      (_, from) => devices(context, from),
    ],
    ['kernels', '', 'List running and queued kernels', () => forEachDevice(runs(), kernels)],
    [
      'where',
      '',
      'Group all resident lanes by call stack',
      (_, __, print) => forEachDevice(runs(), ({ state }) => describeWhere(state, print)),
    ],
    [
      'pin',
      '[device N] block B thread T',
      'List that lane as a thread of its own',
      (words, from) => pin(runs(), words, from),
    ],
    ['unpin', '[device N] block B thread T | all', 'Undo that', (words, from) => unpin(runs(), words, from)],
    [
      'filter',
      'EXPR | off',
      'Stop at device breakpoints only where a condition on the coordinates holds',
      (words) => filter(context.settings, words),
    ],
    [
      'every-lane',
      'on | off',
      'Have lldb test any condition of its own for every lane',
      (words) => everyLane(context.settings, words),
    ],
    ['break-on-launch', 'on | off', 'Stop at the entry of every kernel', (words) => breakOnLaunch(context, words)],
    ['read', `SPACE ADDRESS LENGTH ${LANE}`, 'Read an address space', (words, from) => read(runs(), words, from)],
    ['registers', LANE, "Show a lane's registers", (words, from) => registers(runs(), words, from)],
    [
      'disassemble',
      '[ADDRESS [COUNT]]',
      "Show the device's real instructions",
      (words, from) => disassemble(runs(), words, from),
    ],
  ];
  return table.map(([name, usage, summary, run]) => ({ name, usage, summary, run }));
}

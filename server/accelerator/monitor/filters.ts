// `monitor filter`, `monitor condition` and `monitor breakpoints`.

import { hexAddress } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { LaneThread } from '../facade/lane-thread';
import type { ShownDevice } from '../facade/shown-device';
import { AS_CONDITION, sourceFrames } from '../model/expression/lane-expression';
import { type Scope, scopesAt } from '../model/expression/scope';
import { ExpressionError, pointAt } from '../model/expression/syntax';
import { addressesOfLine } from '../model/source-lines';
import { complaint, parseJson, parseNumber } from './arguments';
import { LaneRules, type Told } from './hit-rules';
import { expressionOf } from './survey';

/** Other code may yet be loaded, so what looks like a slip gets a note, and is not refused. */
function noteOnNames(text: string, scopes: readonly Scope[], where: string): string {
  const condition = expressionOf(text, AS_CONDITION);
  const results = scopes.map((scope) => condition.inScope(scope));
  const [first] = results;
  const isHopeless = first instanceof ExpressionError && results.every((each) => each instanceof ExpressionError);
  return isHopeless ? `Note: it cannot be tested ${where}: ${pointAt(first, text)}\n` : '';
}

export function filter(settings: LaneSettings, words: readonly string[], { thread }: Viewpoint): string {
  const [rules, text] = [LaneRules.of(settings), words.join(' ')];
  if (text !== '') rules.setFilter(text === 'off' ? undefined : text);
  if (!rules.filter) return 'Device breakpoints stop any lane.\n';
  const frames = thread instanceof LaneThread && !thread.hasEnded ? sourceFrames(thread.lane) : [];
  const note = noteOnNames(
    rules.filter.text,
    frames.map(({ scope }) => scope),
    'where the current lane is',
  );
  return `Device breakpoints stop only lanes where ${rules.filter.text}\n${note}`;
}

function noteOnLine(devices: readonly ShownDevice[], file: string, line: number, text: string): string {
  const modules = devices.flatMap(({ model }) => model.modules.all());
  const found = modules.map((module) => addressesOfLine(module, file, line)?.flatMap((pc) => scopesAt(module, pc)));
  const scopes = found.flatMap((each) => each ?? []);
  if (modules.length > 0 && !found.some(Boolean)) return `Note: no module that is loaded has code of ${file}.\n`;
  if (modules.length > 0 && scopes.length === 0)
    return `Note: line ${line} has no code of its own. Name the line that the client has put its breakpoint on.\n`;
  return noteOnNames(text, scopes, 'on that line');
}

export function condition(settings: LaneSettings, devices: readonly ShownDevice[], words: readonly string[]): string {
  const rules = LaneRules.of(settings);
  const [, file, line, text = 'off'] = /^(.+?):(\d+) (.+)$/.exec(words.join(' ')) ?? [];
  if (!file && words.length > 0) throw complaint('say FILE:LINE, and then an expression or "off"');
  if (file) rules.setLineFilter(file, Number(line), text === 'off' ? undefined : text);
  const lines = rules.lineFilters.map(
    (each) => `A breakpoint at ${each.file}:${each.line} stops only lanes where ${each.text}\n`,
  );
  const note = file && text !== 'off' ? noteOnLine(devices, file, Number(line), text) : '';
  return (lines.join('') || 'No line has a condition.\n') + note;
}

interface ToldBreakpoint {
  readonly addresses: readonly string[];
  readonly condition?: string | null;
  readonly plain?: boolean;
  readonly decides?: boolean;
}

function isBreakpoint(entry: Partial<ToldBreakpoint> | null): entry is ToldBreakpoint {
  return Array.isArray(entry?.addresses) && typeof (entry.condition ?? '') === 'string';
}

/** The client sets one breakpoint at an address for all of its own, and wants a hit that any of them does. */
function merged(here: readonly ToldBreakpoint[]): Told {
  const conditions = here.flatMap(({ condition }) => condition || []);
  if (conditions.length === here.length) return { conditions, decides: here.length === 1 && here[0]?.decides === true };
  return { isPlain: conditions.length === 0 && here.every(({ plain }) => plain === true) };
}

/** Replaces all that was told before. The answer lists the addresses whose conditions the server will decide. */
export function breakpoints(settings: LaneSettings, devices: readonly ShownDevice[], words: readonly string[]): string {
  const rules = LaneRules.of(settings);
  rules.forgetTold();
  const { list } = parseJson(words);
  if (!Array.isArray(list) || !list.every(isBreakpoint))
    throw complaint('"list" must hold breakpoints with "addresses"');
  const byAddress = new Map<bigint, ToldBreakpoint[]>();
  for (const entry of list) {
    for (const address of new Set(entry.addresses.map((word) => parseNumber(word, 'an address'))))
      byAddress.set(address, [...(byAddress.get(address) ?? []), entry]);
  }
  const decided = [...byAddress].filter(([address, here]) => {
    const told = merged(here);
    const taken = devices
      .flatMap(({ model }) => model.modules.at(address) ?? [])
      .map((module) => rules.tell(module, address, told));
    return taken.length > 0 && !taken.includes(false);
  });
  return `${JSON.stringify(decided.map(([address]) => hexAddress(address)))}\n`;
}

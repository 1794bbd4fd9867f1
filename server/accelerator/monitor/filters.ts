// `monitor filter`, `monitor condition` and `monitor breakpoints`.
import { basename } from 'node:path';
import { hexAddress } from '../../target/errors';
import type { LaneSettings } from '../control/settings';
import type { ShownDevice } from '../facade/shown-device';
import { complaint, parseJson, parseNumber } from './arguments';
import { LaneRules, type Told } from './hit-rules';

export function filter(settings: LaneSettings, words: readonly string[]): string {
  const [rules, text] = [LaneRules.of(settings), words.join(' ')];
  if (text !== '') rules.setFilter(text === 'off' ? undefined : text);
  return rules.filter
    ? `Device breakpoints stop only lanes where ${rules.filter.text}\n`
    : 'Device breakpoints stop any lane.\n';
}

export function condition(settings: LaneSettings, words: readonly string[]): string {
  const rules = LaneRules.of(settings);
  if (words.length > 0) {
    const [, file, line, text] = /^(.+?):0*(\d+) (.+)$/.exec(words.join(' ')) ?? [];
    if (!file) throw complaint('say FILE:LINE, and then an expression or "off"');
    rules.setFilter(text === 'off' ? undefined : text, `${basename(file)}:${line}`);
  }
  const lines = Array.from(
    rules.lineFilters,
    ([place, { text }]) => `A breakpoint at ${place} stops only lanes where ${text}\n`,
  );
  return lines.join('') || 'No line has a condition.\n';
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
    return told.decides && taken.length > 0 && !taken.includes(false);
  });
  return `${JSON.stringify(decided.map(([address]) => hexAddress(address)))}\n`;
}

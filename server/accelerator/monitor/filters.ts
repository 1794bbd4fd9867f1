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

function parseTold(entry: unknown): Told {
  const { conditions = [], decides, plain } = (entry ?? {}) as Record<string, unknown>;
  if (!Array.isArray(conditions) || conditions.some((each) => typeof each !== 'string'))
    throw complaint('"conditions" must be a list of expressions');
  return { conditions, decides: decides === true, isPlain: plain === true && conditions.length === 0 };
}

/** Replaces all that was told before. The answer lists the addresses whose conditions the server will test. */
export function breakpoints(settings: LaneSettings, devices: readonly ShownDevice[], words: readonly string[]): string {
  const rules = LaneRules.of(settings);
  rules.forgetTold();
  const entries = Object.entries(parseJson(words)).map(
    ([address, entry]) => [parseNumber(address, 'an address'), parseTold(entry)] as const,
  );
  const taken = entries.filter(([address, told]) => {
    const modules = devices.flatMap(({ model }) => model.modules.at(address) ?? []);
    return modules.length > 0 && !modules.map((module) => rules.tell(module, address, told)).includes(false);
  });
  return `${JSON.stringify(taken.map(([address]) => hexAddress(address)))}\n`;
}

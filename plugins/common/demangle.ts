// Production kernels have no debug information, so their names come from mangled symbols.
import { loadAddon } from '../../native/load-addon';

let addon: { demangle(symbol: string): string } | undefined;

const OPERATOR = /\boperator(\(\)|\[\]|[-+*/%^&|~!=<>,]+| [^(<]+)/g;
const INNERMOST_GROUPS = [/\([^()]*\)/g, /<[^<>]*>/g];

/**
 * The scopes and the name of a function, such as `['at', 'native', 'reduce_kernel']`. Template arguments and parameters
 * are left out: those of a library's kernel fill many lines.
 */
export function nameParts(symbol: string): string[] {
  if (!symbol.startsWith('_Z')) return [symbol];
  addon ??= loadAddon<NonNullable<typeof addon>>('demangle');
  // An operator's brackets do not pair, so it is set aside.
  const operators: string[] = [];
  let text = addon.demangle(symbol).replace(OPERATOR, (name) => `@${operators.push(name) - 1}@`);
  for (const group of INNERMOST_GROUPS) {
    for (let before = ''; before !== text; text = text.replace(group, '')) before = text;
  }
  const name = text
    .replace(/( const| volatile| &+| \[.*?\])+(?=::|$)/g, '')
    .replace(/ (?=::)/g, '')
    .trim();
  return name
    .slice(name.lastIndexOf(' ') + 1)
    .split('::')
    .filter(Boolean)
    .map((part) => part.replace(/@(\d+)@/, (_, index) => operators[index] ?? ''));
}

// Production kernels have no debug information, so their names come from mangled symbols.
import { loadAddon } from '../../native/load-addon';
import { plainName } from './plain-names';

let addon: { demangle(symbol: string): string } | undefined;

const OPERATOR = /\boperator(\(\)|\[\]|[-+*/%^&|~!=<>,]+| [^(<]+)/g;
const INNERMOST_GROUPS = [/\([^()]*\)/g, /<[^<>]*>/g];

export function demangle(symbol: string): string {
  addon ??= loadAddon<NonNullable<typeof addon>>('demangle');
  return addon.demangle(symbol);
}

/**
 * The scopes and the name of a function, such as `['at', 'native', 'reduce_kernel']`. Template arguments and parameters
 * are left out: those of a library's kernel fill many lines.
 */
export function nameParts(symbol: string): string[] {
  return symbol.startsWith('_Z') ? (plainName(symbol)?.parts ?? partsOfText(demangle(symbol))) : [symbol];
}

/** `nameParts`, from a demangled symbol. */
export function partsOfText(demangled: string): string[] {
  // An operator's brackets do not pair, so it is set aside.
  const operators: string[] = [];
  let text = demangled.replace(OPERATOR, (name) => `@${operators.push(name) - 1}@`);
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

/** A function's scopes and name with their template arguments, but without its result and parameters. */
export function nameWithArguments(symbol: string): string {
  const end = plainName(symbol)?.end;
  // The name alone, without a method's qualifiers, is a variable's symbol.
  if (end) return demangle(symbol.slice(0, end).replace(/^_ZN[rVK]*[RO]?/, '_ZN'));
  const text = demangle(symbol);
  // Whatever is in brackets is masked, so that the spaces and the parenthesis that remain are the function's own.
  const mask = (part: string): string => '@'.repeat(part.length);
  let masked = text.replace(OPERATOR, mask).replaceAll('(anonymous namespace)', mask);
  for (let before = ''; before !== masked; masked = masked.replace(/<[^<>]*>/g, mask)) before = masked;
  const [head = ''] = masked.split('(');
  return text.slice(head.lastIndexOf(' ') + 1, head.length);
}

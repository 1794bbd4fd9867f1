// Arguments as one string, in the syntax of a POSIX shell.

function escaped(word: string, special: RegExp): string {
  // After a backslash a newline would vanish.
  return word === '' ? "''" : word.replace(special, (character) => (character === '\n' ? "'\n'" : `\\${character}`));
}

/** A shell makes exactly these words of the result. */
export function joinWords(words: readonly string[]): string {
  return words.map((word) => escaped(word, /[ \t\n"'\\!#$&*()|[\]{}<>?`~^;]/g)).join(' ');
}

/** The words stay apart, but a shell expands their patterns and variables, and obeys their redirections. */
export function joinForExpansion(words: readonly string[]): string {
  return words.map((word) => escaped(word, /[ \t\n"']/g)).join(' ');
}

const QUOTED = /'([^']*)'?|"((?:\\.|[^"])*)"?|\\(.?)/gs;
const WORD = new RegExp(`(?:${QUOTED.source}|[^ \\t\\n])+`, 'gs');

/** Obeys quotes and backslashes, and expands nothing. A quote that is left open ends with the text. */
export function splitWords(text: string): string[] {
  const unquote = (_: string, single?: string, double?: string, character = ''): string =>
    single ?? double?.replace(/\\([$`"\\])|\\\n/g, '$1') ?? character.replace('\n', '');
  return (text.match(WORD) ?? []).map((word) => word.replace(QUOTED, unquote));
}

import flagsByNode from './compiler-flags.json';

/** Most sessions are over before optimizing has paid for itself. V8's flags differ from one version to the next. */
export function tuneCompiler(): void {
  const flags = (flagsByNode as Record<number, string>)[Number.parseInt(process.versions.node, 10)];
  if (flags) require('node:v8').setFlagsFromString(flags);
}

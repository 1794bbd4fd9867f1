// V8's flags. They differ from one version to the next, so these are set on Node 20 alone.

/** Each with the form that restores the default. */
const FLAGS = {
  /** Most sessions are over before optimizing has paid for itself. */
  optimizeLater: ['--interrupt-budget=2000000', '--interrupt-budget=67584'],
  /** Reading a library's cubins is not. */
  optimizeSooner: ['--interrupt-budget=400000', '--interrupt-budget=67584'],
  /** For a command that ends soon, or that mostly sleeps. */
  collectLater: ['--no-incremental-marking', '--incremental-marking'],
} as const;

const chosen = new Set<keyof typeof FLAGS>();

function apply(form: 0 | 1): void {
  for (const name of chosen) require('node:v8').setFlagsFromString(FLAGS[name][form]);
}

export function tuneEngine(name: keyof typeof FLAGS): void {
  if (process.versions.node.startsWith('20.')) chosen.add(name);
  apply(0);
}

/** A code cache fits only the flags that it was saved under. That goes for Node's own modules too. */
export function withDefaultFlags<T>(load: () => T): T {
  apply(1);
  try {
    return load();
  } finally {
    apply(0);
  }
}

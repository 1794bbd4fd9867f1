// V8's flags. They differ from one version to the next, so these are set on Node 20 alone.

/** Each with the form that restores the default. */
const FLAGS = {
  /** Most sessions are over before optimizing has paid for itself. */
  optimizeLater: ['--interrupt-budget=2000000', '--interrupt-budget=67584'],
  /** Reading a library's cubins is not. */
  optimizeSooner: ['--interrupt-budget=400000', '--interrupt-budget=67584'],
  /** The code of a stop runs once for each, from cold caches, and is fastest as bytecode. Loops over debug information are not. */
  interpretLonger: ['--no-lazy-feedback-allocation', '--lazy-feedback-allocation'],
  /** A short command would exit in the middle of the marking, or just after it. */
  collectLater: ['--no-incremental-marking', '--incremental-marking'],
} as const;

type Tuning = keyof typeof FLAGS;

const chosen = new Set<Tuning>();
const ruledOut = new Set<Tuning>();

function apply(form: 0 | 1): void {
  for (const name of chosen) require('node:v8').setFlagsFromString(FLAGS[name][ruledOut.has(name) ? 1 : form]);
}

/** `instead` is turned off for good. */
export function tuneEngine(name: Tuning, instead?: Tuning): void {
  if (process.versions.node.startsWith('20.')) chosen.add(name);
  if (instead) ruledOut.add(instead);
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

// A process's rank, from the variables that launchers set.
import { readFileSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { unlessSystemRefuses } from '../target/errors';

export type Environment = ReadonlyMap<string, string>;

/** One launcher often runs under another, so the innermost comes first. `sign` must be set too. */
const SCHEMES = [
  { rank: 'RANK', size: 'WORLD_SIZE', sign: 'WORLD_SIZE' },
  { rank: 'OMPI_COMM_WORLD_RANK', size: 'OMPI_COMM_WORLD_SIZE' },
  { rank: 'PMI_RANK', size: 'PMI_SIZE' },
  // A batch script has SLURM_PROCID too, but no step.
  { rank: 'SLURM_PROCID', size: 'SLURM_STEP_NUM_TASKS', sign: 'SLURM_STEP_ID' },
  { rank: 'PMIX_RANK', size: '' },
  { rank: 'PALS_RANKID', size: '' },
];

export function parseEnvironment(entries: readonly string[]): Environment {
  const pairs = entries.filter((entry) => entry.indexOf('=') > 0);
  return new Map(pairs.map((entry) => [entry.slice(0, entry.indexOf('=')), entry.slice(entry.indexOf('=') + 1)]));
}

/** The one that the process started with. Empty if it cannot be read. */
export function startingEnvironment(pid: number): Environment {
  const bytes = unlessSystemRefuses(() => readFileSync(`/proc/${pid}/environ`));
  return bytes ? parseEnvironment(decodeOsText(bytes).split('\0')) : new Map();
}

function numberIn(environment: Environment, name: string): number | undefined {
  const text = environment.get(name) ?? '';
  return /^\d{1,7}$/.test(text) ? Number(text) : undefined;
}

/** Each process's rank, by the innermost launcher that any of them shows, and the size of the job. */
export function ranksOf(environments: readonly Environment[]): { ranks: (number | undefined)[]; size?: number } {
  for (const scheme of SCHEMES) {
    const ranks = environments.map((each) =>
      each.has(scheme.sign ?? scheme.rank) ? numberIn(each, scheme.rank) : undefined,
    );
    const ranked = environments.find((_, i) => ranks[i] !== undefined);
    const size = ranked && numberIn(ranked, scheme.size);
    // A job of one task has its parallelism elsewhere.
    if (ranked && size !== 1) return { ranks, size };
  }
  return { ranks: [] };
}

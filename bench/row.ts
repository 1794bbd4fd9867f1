import assert from 'node:assert';

export interface Row {
  readonly name: string;
  readonly through: 'gdb' | 'lldb' | 'lldb-dap' | 'accel-server dap' | 'packets' | 'where' | 'run' | 'dump';
  /** The small size. The large one is ten times that. */
  readonly size?: number;
  /** The faster one counts. Without any, the row has only our own time. */
  readonly peers: readonly string[];
  /** Milliseconds by default. */
  readonly unit?: string;
  /** Checks the result, and returns the measure. */
  time(server: string, size: number): Promise<number>;
  /** In place of the ratio, from the measures of each run. */
  compare?(ours: readonly number[], peer: readonly number[]): string;
}

export function expecting(...patterns: readonly (string | RegExp)[]): (output: string) => void {
  return (output) => {
    for (const pattern of patterns) {
      const isThere = typeof pattern === 'string' ? output.includes(pattern) : pattern.test(output);
      assert(isThere, `no ${pattern} in:\n${output.slice(-3000)}`);
    }
  };
}

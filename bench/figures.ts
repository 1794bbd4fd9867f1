// Several figures from one run, each as a row of its own.
import type { Row } from './row';

/** `figures` maps each figure to the end of its row's name. A row takes what an earlier one has measured, if it can. */
export function rowsOfFigures<Figure extends string>(
  row: Omit<Row, 'time'>,
  figures: Readonly<Partial<Record<Figure, string>>>,
  measure: (server: string) => Promise<Record<Figure, number>>,
): Row[] {
  const runs = new Map<string, Record<Figure, number>[]>();
  return (Object.entries(figures) as [Figure, string][]).map(([figure, label]) => {
    const used = new Map<string, number>();
    return {
      ...row,
      name: `${row.name}${label}`,
      async time(server) {
        const [measured, index] = [runs.get(server) ?? [], used.get(server) ?? 0];
        runs.set(server, measured);
        used.set(server, index + 1);
        measured[index] ??= await measure(server);
        return measured[index][figure];
      },
    };
  });
}

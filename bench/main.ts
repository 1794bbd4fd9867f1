// Prints a table of medians, with the servers interleaved. Usage: npm run bench [-- [--runs N] [PATTERN]]

import { cpus } from 'node:os';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { CORE_ROWS } from './core-rows';
import { DAP_ROWS } from './dap-rows';
import { DEVICE_ROWS } from './device-rows';
import { HOST_ROWS } from './host-rows';
import { PACKET_ROWS } from './packet-rows';
import { buildPrograms } from './programs';
import { REST_ROWS } from './rest-rows';
import type { Row } from './row';
import { OURS } from './servers';
import { WHERE_ROWS } from './where-rows';

const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

async function measure(row: Row, size: number | undefined, runs: number): Promise<string> {
  const samples = [OURS, ...row.peers].map((server) => ({ server, times: [] as number[] }));
  for (let run = 0; run < runs; run++) {
    // Neither is always the first.
    for (const { server, times } of run % 2 ? samples.toReversed() : samples)
      times.push(await row.time(server, size ?? 1));
  }
  const [ours, ...peers] = samples.map(({ server, times }) => ({ name: basename(server), times, time: median(times) }));
  const [best] = peers.toSorted((a, b) => a.time - b.time);
  const time = ours?.time ?? Number.NaN;
  const shown = (value: number): string => [value.toFixed(value < 10 ? 1 : 0), row.unit].join(' ').trim();
  const ratio = best && Math.min(time, best.time) > 0 ? `${(best.time / time).toFixed(2)}x` : '';
  const against = [
    best ? `${shown(best.time)} (${best.name})` : '',
    (ours && best && row.compare?.(ours.times, best.times)) ?? ratio,
  ];
  return `| ${[row.name, row.through, size?.toLocaleString('en') ?? '', shown(time), ...against].join(' | ')} |`;
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    options: { runs: { type: 'string', default: '3' } },
    allowPositionals: true,
  });
  const wanted = new RegExp(positionals[0] ?? '', 'i');
  buildPrograms();
  console.log(
    `${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}, medians of ${values.runs} runs\n`,
  );
  console.log('| Work | Through | Size | accel-server, ms | Best peer, ms | Ratio |\n|---|---|--:|--:|--:|--:|');
  for (const row of [
    ...HOST_ROWS,
    ...PACKET_ROWS,
    ...REST_ROWS,
    ...DAP_ROWS,
    ...WHERE_ROWS,
    ...CORE_ROWS,
    ...DEVICE_ROWS,
  ].filter(({ name, through }) => wanted.test(`${name} ${through}`))) {
    for (const size of row.size ? [row.size, 10 * row.size] : [undefined])
      console.log(await measure(row, size, Number(values.runs)));
  }
}

main().catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});

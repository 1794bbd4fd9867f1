// Joins the snapshots of several nodes, from files, directories or a launcher's output.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { decodeOsText, encodeOsText } from '../../bytes/os-text';
import type { NodeSample, ProcessSample } from '../report/samples';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import { SnapshotReader } from './format';

function filesOf(path: string): string[] {
  if (!statSync(encodeOsText(path), { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(encodeOsText(path), 'buffer').map((name) => decodeOsText(name));
  return names.flatMap((name) => (name.endsWith('.json') ? `${path}/${name}` : [])).sort();
}

/** A node may have been sampled by several tasks, or at several times. The latest sample of a process counts. */
function withoutRepeats(nodes: readonly NodeSample[]): NodeSample[] {
  const seen = new Set<string>();
  const latestFirst = nodes.toSorted((a, b) => Number(a.time < b.time) - Number(a.time > b.time));
  return latestFirst.map((node) => {
    const keyOf = ({ pid, rank }: ProcessSample): string => `${node.host} ${pid} ${rank}`;
    const processes = node.processes.filter((process) => !seen.has(keyOf(process)));
    for (const process of processes) seen.add(keyOf(process));
    return { ...node, processes };
  });
}

/** An input that cannot be used costs only itself, and is named in `problems`. `-` is stdin. */
export async function readSnapshots(paths: readonly string[]): Promise<{ nodes: NodeSample[]; problems: string[] }> {
  const reader = new SnapshotReader();
  const [nodes, problems]: [NodeSample[], string[]] = [[], []];
  for (const file of paths.flatMap(filesOf)) {
    try {
      const found = reader.read(String(file === '-' ? await buffer(process.stdin) : readFileSync(encodeOsText(file))));
      if (found.length === 0) throw new TargetError('refused', 'it holds no snapshot of "accel-server where --json"');
      for (const node of found) nodes.push(node);
    } catch (error) {
      if (!(error instanceof TargetError || errnoOf(error))) throw error;
      problems.push(`${file === '-' ? 'the input' : file} is left out: ${messageOf(error)}`);
    }
  }
  return { nodes: withoutRepeats(nodes), problems };
}

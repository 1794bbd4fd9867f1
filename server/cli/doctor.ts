// `accel-server doctor`: what works on this machine, and what to do about the rest.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import type { Diagnosis, Plugin } from '../../plugins/api';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { loadPlugins } from '../accelerator/plugin-loader';
import { attachRestriction } from '../host/attach';
import { messageOf } from '../target/errors';

function diagnose(plugin: Plugin): Diagnosis {
  try {
    return plugin.diagnose?.() ?? { works: true, detail: 'loaded' };
  } catch (error) {
    return { works: false, detail: messageOf(error) };
  }
}

function findClient(name: string): Diagnosis {
  const { stdout, status } = spawnSync(name, ['--version'], { encoding: 'utf8' });
  const detail =
    status === 0 ? (stdout.split('\n')[0] ?? '') : 'not on PATH; only the machine that you debug from needs it';
  return { works: status === 0, detail };
}

export function doctor(args: string[]): string {
  const { values } = parseArgs({
    args,
    options: { json: { type: 'boolean' }, plugin: { type: 'string', multiple: true } },
  });
  const { loaded, problems } = loadPlugins(values.plugin, BUILT_IN_PLUGINS, () => {});
  const restriction = attachRestriction();
  const report = {
    plugins: [
      ...loaded.map((plugin) => ({ name: plugin.name, ...diagnose(plugin) })),
      ...[...problems].map(([name, detail]) => ({ name, works: false, detail })),
    ],
    machine: [
      { name: 'attach', works: !restriction, detail: restriction ?? 'allowed' },
      ...['gdb', 'lldb'].map((name) => ({ name, ...findClient(name) })),
    ],
  };
  if (values.json) return JSON.stringify(report, undefined, 2);
  const lines = (entries: typeof report.plugins): string[] =>
    entries.map(({ name, works, detail }) => `  ${works ? 'ok' : 'no'}  ${name}: ${detail}`);
  return ['Plugins', ...lines(report.plugins), 'This machine', ...lines(report.machine)].join('\n');
}

// `accel-server doctor`: what works on this machine, and what to do about the rest.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import type { Diagnosis, Plugin } from '../../plugins/api';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { loadPlugins } from '../accelerator/plugin-loader';
import { attachRestriction } from '../host/attach';
import { messageOf } from '../target/errors';
import { companionOf, findClient } from './clients';

function diagnose(plugin: Plugin): Diagnosis {
  try {
    return plugin.diagnose?.() ?? { works: true, detail: 'loaded' };
  } catch (error) {
    return { works: false, detail: messageOf(error) };
  }
}

function diagnoseClient(name: string): Diagnosis {
  const path = findClient(name);
  if (!path) return { works: false, detail: 'not on PATH; only the machine that you debug from needs it' };
  const { stdout, status } = spawnSync(path, ['--version'], { encoding: 'utf8' });
  if (status !== 0) return { works: false, detail: `${path} does not run` };
  return { works: true, detail: `${/^.*\d.*/m.exec(stdout)?.[0].trim()} (${path})` };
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
      ...['gdb', 'lldb', 'lldb-dap'].map((name) => ({ name, ...diagnoseClient(name) })),
    ],
    companions: { gdb: companionOf('gdb'), lldb: companionOf('lldb') },
  };
  if (values.json) return JSON.stringify(report, undefined, 2);
  const lines = (entries: typeof report.plugins): string[] =>
    entries.map(({ name, works, detail }) => `  ${works ? 'ok' : 'no'}  ${name}: ${detail}`);
  return [
    'Plugins',
    ...lines(report.plugins),
    'This machine',
    ...lines(report.machine),
    'Companion scripts',
    ...Object.entries(report.companions).map(([client, path]) => `  ${client}: ${path}`),
  ].join('\n');
}

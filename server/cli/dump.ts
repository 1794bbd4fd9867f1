// `accel-server dump`: attaches to a job, writes its core, and lets it go on.
import { setImmediate } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { withAccelerators } from '../accelerator/accelerators';
import { writeCore } from '../accelerator/dump/write/write-core';
import { loadPlugins } from '../accelerator/plugin-loader';
import { createHost } from '../host/host-target';
import { say } from '../target/console';
import { TargetError } from '../target/errors';
import { PLUGIN_OPTIONS, Refusal, UsageError } from './command-line';

export async function dump(args: string[]): Promise<void> {
  await attachAndWrite(args).catch((error: unknown) => {
    throw error instanceof TargetError ? new Refusal(error.message) : error;
  });
}

async function attachAndWrite(args: string[]): Promise<void> {
  const options = { full: { type: 'boolean' }, ...PLUGIN_OPTIONS } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const [id = '', path, extra] = positionals;
  if (!/^\d+$/.test(id) || !path || extra !== undefined) throw new UsageError('dump takes a process id and a file');
  const warn = (message: string): void => say(`accel-server: ${message}`);
  const plugins = loadPlugins(values['no-plugins'] ? [] : values.plugin, BUILT_IN_PLUGINS, warn);
  const host = createHost({ warn, wrapper: [], reservedDescriptors: [], exitedUnattended() {} });
  const targets = withAccelerators(host, { plugins, warn, view: 'merged', deviceUrl: () => '' });
  process.on('exit', () => host.shutDown());
  const { pid } = host.launcher.attach(Number(id));
  const steps = writeCore({
    host,
    pid,
    path,
    kind: values.full ? 'full' : 'small',
    devices: targets.suspendDevices(pid),
  });
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return say(step.value.join('\n'));
    if (step.value) say(step.value);
    // For Ctrl-C.
    await setImmediate();
  }
}

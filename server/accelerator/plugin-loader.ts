import { resolve } from 'node:path';
import { API_VERSION, type Plugin } from '../../plugins/api';
import { messageOf } from '../target/errors';

export interface PluginSet {
  readonly loaded: readonly Plugin[];
  /** Why a plugin is not working, by its name or path. */
  readonly problems: Map<string, string>;
}

const SHAPE = {
  name: 'string',
  runtimeLibrary: 'string',
  registers: 'object',
  spaces: 'object',
  start: 'function',
} as const;
const MAX_SPACES = 16;

function loadFromFile(path: string): Plugin {
  const { plugin }: { plugin?: Plugin } = require(resolve(path));
  if (!plugin) throw new Error('the file exports no "plugin"');
  if (plugin.apiVersion !== API_VERSION) {
    throw new Error(
      `it is written for version ${plugin.apiVersion} of the plugin API, and this server has version ${API_VERSION}`,
    );
  }
  const wrong = Object.entries(SHAPE).find(([key, type]) => typeof plugin[key as keyof Plugin] !== type);
  if (wrong) throw new Error(`its "${wrong[0]}" is missing or of the wrong type`);
  if (plugin.spaces.length > MAX_SPACES) throw new Error(`it has more than ${MAX_SPACES} address spaces`);
  return plugin;
}

function load(wanted: string, builtIn: readonly Plugin[]): Plugin {
  if (/[/.]/.test(wanted)) return loadFromFile(wanted);
  const plugin = builtIn.find(({ name }) => name === wanted);
  if (plugin) return plugin;
  throw new Error(`the built-in plugins are ${builtIn.map(({ name }) => name).join(', ')}; give any other by its path`);
}

/** `wanted` has names and paths; without it, every built-in plugin is loaded. One that fails is left out. */
export function loadPlugins(
  wanted: readonly string[] | undefined,
  builtIn: readonly Plugin[],
  warn: (message: string) => void,
): PluginSet {
  const loaded: Plugin[] = wanted ? [] : [...builtIn];
  const problems = new Map<string, string>();
  for (const each of new Set(wanted)) {
    try {
      const plugin = load(each, builtIn);
      if (loaded.some(({ name }) => name === plugin.name))
        throw new Error(`another plugin is named ${plugin.name} too`);
      loaded.push(plugin);
    } catch (error) {
      const [cause = ''] = messageOf(error).split('\n');
      problems.set(each, `cannot be loaded: ${cause}`);
      warn(`plugin ${each} cannot be loaded: ${cause}. Debugging goes on without it.`);
    }
  }
  return { loaded, problems };
}

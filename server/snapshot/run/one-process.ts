// A vendor's library may serve only one process, and a job may have several that use it.
import type { HostProgram, Plugin, RuntimeBreakpoint } from '../../../plugins/api';

/**
 * The plugin, made to wait for a process's first use of a device, at which `mayServe` decides. Left to itself it would
 * take up any forked child that merely has the runtime loaded.
 */
export function atFirstUse(plugin: Plugin, mayServe: (pid: number) => boolean): Plugin {
  const start: Plugin['start'] = (host) => {
    let isStarting = true;
    const guarded = (breakpoint: RuntimeBreakpoint): RuntimeBreakpoint => ({
      ...breakpoint,
      hit: (...hit) => (!breakpoint.offersDevice || mayServe(host.pid) ? breakpoint.hit(...hit) : undefined),
    });
    const changes: Partial<HostProgram> = {
      findSymbol: (...request) => (isStarting ? undefined : host.findSymbol(...request)),
      addBreakpoint: (breakpoint) => host.addBreakpoint(guarded(breakpoint)),
    };
    const get = (_: HostProgram, key: keyof HostProgram): unknown => {
      const member = changes[key] ?? host[key];
      return typeof member === 'function' ? member.bind(host) : member;
    };
    const instance = plugin.start(new Proxy(host, { get }));
    isStarting = false;
    return instance;
  };
  return Object.create(plugin, { start: { value: start } });
}

import type { Plugin } from '../../plugins/api';
import type { Host, ProgramEnd, ProgramOrigin } from '../target/host';
import type { PluginSet } from './plugin-loader';
import { PluginSession, type PluginSessionOwner } from './plugin-session';
import type { ProgramView } from './views/view';

/** Every plugin's session with one program, from its launch, attach or exec to its end. */
export class AcceleratedProgram {
  readonly sessions: readonly PluginSession[];
  /** False while the plugins are starting, when they may find a device that was there before us. */
  hasStarted = false;
  private readonly stopWatching: () => void;

  constructor(
    readonly pid: number,
    readonly origin: ProgramOrigin,
    private readonly host: Host,
    plugins: PluginSet,
    private readonly view: ProgramView,
    readonly warn: (message: string) => void,
  ) {
    const owner: PluginSessionOwner = {
      warn,
      addDevice: (model) => view.addDevice(this, model),
      removeDevice: (model) => view.removeDevice(this, model),
      wake: () => view.wake(),
      afterRuntimeHit: () => view.afterRuntimeHit(),
      pluginFailed({ name }, problem) {
        plugins.problems.set(name, problem);
        warn(`plugin ${name} ${problem}. Debugging of the CPU goes on.`);
      },
    };
    this.sessions = plugins.loaded.map((plugin) => new PluginSession(plugin, pid, host, owner));
    view.programStarted(this);
    this.stopWatching = host.objects(pid).watch(() => {
      for (const session of this.sessions) session.librariesChanged();
      view.librariesChanged(this);
    });
    for (const session of this.sessions) {
      plugins.problems.delete(session.plugin.name);
      session.start();
    }
    this.hasStarted = true;
  }

  pluginsInUse(): Plugin[] {
    const objects = this.host.objects(this.pid);
    const showsSigns = ({ runtimeLibrary, runtimeSigns }: Plugin): boolean =>
      [runtimeLibrary, ...(runtimeSigns?.libraries ?? [])].some((name) => objects.usesLibrary(name)) ||
      (runtimeSigns?.symbols ?? []).some((name) => objects.findSymbol(name, runtimeLibrary) !== undefined);
    return this.sessions
      .filter((session) => session.hasFoundRuntime || showsSigns(session.plugin))
      .map(({ plugin }) => plugin);
  }

  end(cause: ProgramEnd): void {
    this.stopWatching();
    this.view.programEnded(this, cause);
    for (const session of this.sessions) session.stop(cause === 'detach' ? cause : 'gone');
  }
}

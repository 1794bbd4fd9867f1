// The server as two processes. The pid that the user sees is the launcher's (native/launcher.cc), and this one, the
// tracer, is its child. When the launcher is killed, the tracer gets SIGTERM and cleans up.
import { native } from '../../native/host-addon';
import { inheritedState } from './inherited-state';

/** The launcher's request to leave its session. */
const NEW_SESSION_SIGNAL = 64;

/** The pid that the user sees. */
export function serverPid(): number {
  return inheritedState().launcher || process.pid;
}

export function startNewSession(): void {
  native.newSession();
  if (serverPid() !== process.pid) native.signalThread(serverPid(), serverPid(), NEW_SESSION_SIGNAL);
}

/** So that a `kill -9` of the server's process group spares the tracer. The launcher passes other signals on. */
export function leaveLauncherGroup(readsTerminal: boolean): void {
  if (serverPid() === process.pid) return;
  // In another group of the same session, reading the terminal would stop us.
  if (readsTerminal) native.newSession();
  else native.newGroup();
}

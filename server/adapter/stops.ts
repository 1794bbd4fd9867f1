import type { DebugProtocol as Dap } from '@vscode/debugprotocol';

type Stop = Dap.StoppedEvent['body'];

/** To lldb-dap a first stop is the entry, and any other with words of the server's an exception, which is shown as an error. */
const REASONS: readonly (readonly [RegExp, string])[] = [
  [/^Device fault/, 'exception'],
  [/^Switched to /, 'lane switch'],
  [/^Kernel .* is starting/, 'kernel launch'],
];

/** `isPausing`: the user has pressed Pause, which lldb takes for a signal. */
export function shownStop(stop: Stop, isPausing: boolean): Stop {
  const { description = '' } = stop;
  if (isPausing && /SIGSTOP/.test(description))
    return { ...stop, reason: 'pause', description: undefined, text: undefined };
  const [, reason] = REASONS.find(([pattern]) => pattern.test(description)) ?? [];
  // An editor shows a description in place of the thread's name, which says the same after a switch.
  return reason
    ? {
        ...stop,
        reason,
        description: reason === 'lane switch' ? /, which is (.*)/.exec(description)?.[1] : description,
      }
    : stop;
}

// Undoes what a client leaves half done when it goes without a detach.
import { unlessGone } from '../target/errors';
import type { StopReason } from '../target/stops';
import type { ProcessTable } from './process-table';
import type { RunControl } from './run-control';

/** The next client would act on these once more, as by detaching a child that has gone. */
const ONE_TIME_EVENTS: readonly StopReason['kind'][] = ['fork', 'vfork', 'vfork-done', 'exec', 'created', 'clone'];

/** Every thread is stopped afterwards. */
export function cleanUpAfterClient(table: ProcessTable, control: RunControl): void {
  control.freeze();
  table.untoldClones.clear();
  for (const process of table.processes()) {
    for (const thread of process.threads) {
      unlessGone(() => thread.calls.abandon());
      if (thread.pending?.kind === 'clone') thread.pending = undefined;
      if (ONE_TIME_EVENTS.includes(thread.reason.kind)) thread.reason = { kind: 'interrupt' };
    }
    unlessGone(() => process.scratchCode.restore());
    for (const address of [...process.memory.sites.keys()]) process.memory.removeRule(address);
    process.watches.clear();
    process.caughtSyscalls = undefined;
  }
  // The client had not yet said whether it follows these, and the next one would not know of them.
  for (const { pid, isUnclaimedChild } of table.processes()) if (isUnclaimedChild) control.detach(pid, false);
}

import type { Actions } from './accelerators';
import type { Thread } from './target';

export type Access = 'write' | 'read' | 'any';

/** Why a thread is stopped. Signals have Linux's numbers. */
export type StopReason =
  | { readonly kind: 'none' }
  /** Just launched or attached to. */
  | { readonly kind: 'start' }
  | { readonly kind: 'interrupt' }
  | { readonly kind: 'step' }
  | { readonly kind: 'breakpoint' }
  | { readonly kind: 'hardware-breakpoint' }
  | { readonly kind: 'watchpoint'; readonly access: Access; readonly address: bigint }
  | {
      readonly kind: 'signal';
      readonly signal: number;
      readonly description?: string;
      /** A SIGTRAP from a breakpoint instruction that is the program's own. */
      readonly isTrapInstruction?: boolean;
    }
  | { readonly kind: 'fork' | 'vfork'; readonly child: number }
  | { readonly kind: 'vfork-done' }
  /** It has created a thread, which stays stopped. */
  | { readonly kind: 'clone'; readonly tid: number }
  | { readonly kind: 'exec'; readonly path: string }
  | { readonly kind: 'syscall'; readonly phase: 'entry' | 'return'; readonly number: number }
  | { readonly kind: 'created' }
  /** The server stopped the thread, and the user should hear why. */
  | { readonly kind: 'notice'; readonly description: string }
  /** For gdb, and for an lldb that has the accelerator loader. The next is for that lldb alone. */
  | { readonly kind: 'modules-changed' }
  | { readonly kind: 'target-sync'; readonly plugin: string };

export const NO_REASON: StopReason = { kind: 'none' };

export type ExitStatus = { readonly code: number } | { readonly signal: number };

export type Stop =
  /** The reason is the thread's `reason`. */
  | { readonly kind: 'thread'; readonly thread: Thread; readonly actions?: readonly Actions[] }
  | { readonly kind: 'thread-exited'; readonly thread: Pick<Thread, 'pid' | 'tid'>; readonly code: number }
  | { readonly kind: 'exited'; readonly pid: number; readonly status: ExitStatus }
  /** Every resumed thread is gone, and the others are held. */
  | { readonly kind: 'nothing-resumed' };

export interface ResumeAction {
  readonly kind: 'continue' | 'step' | 'stop';
  readonly signal: number;
  /** A step goes on while the pc stays in here. */
  readonly range?: { readonly start: bigint; readonly end: bigint };
}

export const CONTINUE: ResumeAction = { kind: 'continue', signal: 0 };

export interface ResumePlan {
  /** Undefined leaves the thread as it is. */
  actionFor(thread: Thread): ResumeAction | undefined;
  /** Whether threads of the process that the client has not seen yet may run and report. For a process that has gone, whether the plan names it. */
  freesProcess(pid: number): boolean;
  /** Threads of another target are resumed by this plan too, and will end it if these do not. */
  readonly isShared?: boolean;
}

export const RUN_ALL: ResumePlan = { actionFor: () => CONTINUE, freesProcess: () => true };

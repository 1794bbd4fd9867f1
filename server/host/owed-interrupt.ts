import type { Client } from '../target/client';

/**
 * gdb's interrupt may cross a stop that gdb then resumes from by itself, such as a step's or that of a breakpoint whose
 * commands end in `continue`, and it sends no second one. So the interrupt is owed until it has been reported.
 */
export class OwedInterrupt {
  /** An interrupt from any other client cannot have crossed a stop. */
  private resumer?: Client;
  private isAsked = false;

  /** Returns whether the resume is to be interrupted. */
  resumedBy(client: Client): boolean {
    this.isAsked &&= client === this.resumer;
    this.resumer = client;
    return this.isAsked;
  }

  askedBy(client: Client): void {
    this.isAsked = client === this.resumer && client.options.profile.interruptsOnce;
  }

  /** It has been reported, or no program is left to stop. */
  settle(): void {
    this.resumer = undefined;
    this.isAsked = false;
  }
}

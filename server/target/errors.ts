import { getSystemErrorMap } from 'node:util';

export type TargetErrorKind =
  'no-process' | 'no-current-process' | 'no-thread' | 'no-register' | 'running' | 'bad-address' | 'no-slot' | 'refused';

/** A request that cannot be met. The client is told, in words where it takes words, and debugging goes on. */
export class TargetError extends Error {
  constructor(
    readonly kind: TargetErrorKind,
    message: string,
  ) {
    super(message);
  }
}

/** Undefined where the request cannot be met, as for a thread that is dying or would not stop. */
export function unlessGone<T>(request: () => T): T | undefined {
  try {
    return request();
  } catch (error) {
    if (error instanceof TargetError) return undefined;
    throw error;
  }
}

/** Undefined where a system call fails, as for a file that has gone or is not ours to look at. */
export function unlessSystemRefuses<T>(request: () => T): T | undefined {
  try {
    return request();
  } catch (error) {
    if (errnoOf(error)) return undefined;
    throw error;
  }
}

export function hexAddress(address: bigint): string {
  return `0x${address.toString(16)}`;
}

export function noProgram(): TargetError {
  return new TargetError('no-current-process', 'no program is being debugged');
}

export function badAddress(address: bigint): TargetError {
  return new TargetError('bad-address', `cannot access memory at ${hexAddress(address)}`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The errno name of a failed system call. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}

/** A system call's failure in the system's words, without Node's. */
export function causeOf(error: unknown): string | undefined {
  if (error instanceof TargetError) return error.message;
  const { errno } = error as NodeJS.ErrnoException;
  return errno === undefined ? undefined : getSystemErrorMap().get(errno)?.[1];
}

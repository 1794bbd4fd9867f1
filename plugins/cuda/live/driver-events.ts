// Reads the driver's two event queues.
import { type DebugApi, RESULT } from './debug-api';
import type { ImageId } from './image-table';

const QUEUE = { sync: 0, async: 1 } as const;
// biome-ignore format: a table
const KIND = {
  none: 0, imageLoaded: 1, internalError: 4, contextCreated: 7, contextDestroyed: 8, attached: 10, detached: 11,
  imageUnloaded: 12, functionsLoaded: 13, suspended: 14,
} as const;

export type DriverEvent =
  | ({ readonly kind: 'image-loaded' | 'image-unloaded'; readonly size: number; readonly handle: bigint } & ImageId)
  | ({ readonly kind: 'functions-loaded' } & ImageId)
  | { readonly kind: 'context-created' | 'context-destroyed'; readonly gpu: number; readonly context: bigint }
  /** After 'suspended' all GPUs are. The cause is found by looking at them. */
  | { readonly kind: 'suspended' | 'attached' | 'detached' | 'other' };

function decode(api: DebugApi, event: Buffer): DriverEvent {
  const { imageLoaded, imageUnloaded, functionsLoaded, contextCreate, contextDestroy, internalError } = api.layouts;
  const long = (at: number): bigint => event.readBigUInt64LE(at);
  const context = (at: { dev: number; context: number }) => ({
    gpu: event.readUInt32LE(at.dev),
    context: long(at.context),
  });
  const module = (at: typeof functionsLoaded): ImageId => ({ ...context(at), module: long(at.module) });
  const image = (at: typeof imageLoaded) => ({ ...module(at), size: Number(long(at.size)), handle: long(at.handle) });
  switch (event.readUInt32LE(api.layouts.event.kind)) {
    case KIND.imageLoaded:
      return { kind: 'image-loaded', ...image(imageLoaded) };
    case KIND.imageUnloaded:
      return { kind: 'image-unloaded', ...image(imageUnloaded) };
    case KIND.functionsLoaded:
      return { kind: 'functions-loaded', ...module(functionsLoaded) };
    case KIND.contextCreated:
      return { kind: 'context-created', ...context(contextCreate) };
    case KIND.contextDestroyed:
      return { kind: 'context-destroyed', ...context(contextDestroy) };
    case KIND.internalError:
      return api.abandon(event.readUInt32LE(internalError.errorType));
    case KIND.suspended:
      return { kind: 'suspended' };
    case KIND.attached:
      return { kind: 'attached' };
    case KIND.detached:
      return { kind: 'detached' };
    default:
      return { kind: 'other' };
  }
}

function drain(api: DebugApi, queue: number): DriverEvent[] {
  const events: DriverEvent[] = [];
  for (;;) {
    const event = Buffer.alloc(api.layouts.event.sizeof);
    const result = api.attempt('getNextEvent', queue, event);
    api.check('getNextEvent', result, RESULT.noEvent);
    if (result === RESULT.noEvent || event.readUInt32LE(api.layouts.event.kind) === KIND.none) return events;
    events.push(decode(api, event));
  }
}

/** If `holdsHost`, a thread of the program waits for `acknowledgeSyncEvents`. */
export function readEvents(api: DebugApi): { events: DriverEvent[]; holdsHost: boolean } {
  const [async, sync] = [drain(api, QUEUE.async), drain(api, QUEUE.sync)];
  return { events: [...async, ...sync], holdsHost: sync.length > 0 };
}

// Reads the driver's two event queues. Offsets are those of CUDBGEvent, which is packed.
import { type DebugApi, RESULT } from './debug-api';
import type { ImageId } from './image-table';

const QUEUE = { sync: 0, async: 1 } as const;
/** With room for it to grow. */
const EVENT_SIZE = 256;
// biome-ignore format: a table
const KIND = {
  none: 0, imageLoaded: 1, internalError: 4, contextCreated: 7, contextDestroyed: 8, attached: 10, detached: 11,
  imageUnloaded: 12, functionsLoaded: 13,
} as const;

export type DriverEvent =
  | ({ readonly kind: 'image-loaded' | 'image-unloaded'; readonly size: number; readonly handle: bigint } & ImageId)
  | ({ readonly kind: 'functions-loaded' } & ImageId)
  | { readonly kind: 'context-created' | 'context-destroyed'; readonly gpu: number; readonly context: bigint }
  /** 'other' includes a stop of the GPUs, whose cause is found by looking at them. */
  | { readonly kind: 'attached' | 'detached' | 'other' };

function decode(api: DebugApi, event: Buffer): DriverEvent {
  const [kind, gpu] = [event.readUInt32LE(), event.readUInt32LE(4)];
  const long = (at: number): bigint => event.readBigUInt64LE(at);
  switch (kind) {
    case KIND.imageLoaded:
    case KIND.imageUnloaded: {
      const image = { gpu, context: long(8), module: long(16), size: Number(long(24)), handle: long(32) };
      return { kind: kind === KIND.imageLoaded ? 'image-loaded' : 'image-unloaded', ...image };
    }
    case KIND.functionsLoaded:
      return { kind: 'functions-loaded', gpu, context: long(12), module: long(20) };
    case KIND.contextCreated:
    case KIND.contextDestroyed:
      return { kind: kind === KIND.contextCreated ? 'context-created' : 'context-destroyed', gpu, context: long(12) };
    case KIND.internalError:
      return api.abandon(event.readUInt32LE(4));
    default:
      return { kind: kind === KIND.attached ? 'attached' : kind === KIND.detached ? 'detached' : 'other' };
  }
}

function drain(api: DebugApi, queue: number): DriverEvent[] {
  const events: DriverEvent[] = [];
  for (;;) {
    const event = Buffer.alloc(EVENT_SIZE);
    const result = api.attempt('getNextEvent', queue, event);
    api.check('getNextEvent', result, RESULT.noEvent);
    if (result === RESULT.noEvent || event.readUInt32LE() === KIND.none) return events;
    events.push(decode(api, event));
  }
}

/** If `holdsHost`, a thread of the program waits for `acknowledgeSyncEvents`. */
export function readEvents(api: DebugApi): { events: DriverEvent[]; holdsHost: boolean } {
  const [async, sync] = [drain(api, QUEUE.async), drain(api, QUEUE.sync)];
  return { events: [...async, ...sync], holdsHost: sync.length > 0 };
}

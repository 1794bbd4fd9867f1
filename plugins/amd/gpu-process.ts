// One process, live or dumped, as the library sees it.
import { Architecture } from './architecture';
import { AGENT, AGENT_SUPPORTED, EVENT, EVENT_KIND, GLOBAL_SPACE, NO_LANE, PROGRESS, RUNTIME_STATE } from './constants';
import { type Client, type Dbgapi, numberIn, wordBuffer } from './dbgapi';

/** 'wave' tells that the wave has stopped or ended. */
export type LibraryEvent =
  { readonly kind: 'wave'; readonly wave: number } | { readonly kind: 'code-objects' | 'runtime' };

/** Memory as one lane sees it. */
export interface MemoryView {
  readonly wave: number;
  readonly lane: number;
  readonly space: number;
}

const GLOBAL: MemoryView = { wave: 0, lane: NO_LANE, space: GLOBAL_SPACE };

export class GpuProcess {
  readonly handle: number;
  readonly detach: () => void;
  readonly findFile?: Client['findFile'];
  hasRuntime = false;

  constructor(
    readonly api: Dbgapi,
    client: Client,
  ) {
    this.findFile = client.findFile;
    ({ handle: this.handle, detach: this.detach } = api.attach(client));
  }

  /** Of each GPU that can be debugged. */
  architectures(): Architecture[] {
    const { api } = this;
    return api
      .list('process_agent_list', this.handle)
      .filter((agent) => api.number('agent', agent, AGENT.state, 4) === AGENT_SUPPORTED)
      .map((agent) => Architecture.of(api, api.number('agent', agent, AGENT.architecture)));
  }

  /** Without forward progress a queue stays suspended between calls, which saves the driver doing it for each. */
  allowProgress(isAllowed: boolean): void {
    this.api.call('process_set_progress', this.handle, isAllowed ? PROGRESS.normal : PROGRESS.none);
  }

  /** Acknowledges each at once: the program waits in the driver for some, and a wave cannot resume before. */
  takeEvents(): LibraryEvent[] {
    const events: LibraryEvent[] = [];
    for (;;) {
      const [id, kind] = [wordBuffer(), wordBuffer()];
      this.api.call('process_next_pending_event', this.handle, id, kind);
      if (numberIn(kind) === EVENT_KIND.none) return events;
      try {
        events.push(...this.decode(numberIn(id), numberIn(kind)));
      } finally {
        this.api.call('event_processed', numberIn(id));
      }
    }
  }

  /** May be short where the memory ends. */
  read(address: bigint, length: number, { wave, lane, space } = GLOBAL): Buffer {
    const [size, bytes] = [wordBuffer(length), Buffer.alloc(length)];
    if (length > 0) this.api.call('read_memory', this.handle, wave, lane, space, address, size, bytes);
    return bytes.subarray(0, numberIn(size));
  }

  write(address: bigint, bytes: Buffer, { wave, lane, space } = GLOBAL): void {
    const size = wordBuffer(bytes.length);
    if (bytes.length > 0) this.api.call('write_memory', this.handle, wave, lane, space, address, size, bytes);
    if (numberIn(size) < bytes.length) throw new Error('the write runs past the end of the memory');
  }

  private decode(event: number, kind: number): LibraryEvent[] {
    switch (kind) {
      // A step that is cut short by a request to stop is reported just like one whose wave has ended.
      case EVENT_KIND.waveStopped:
      case EVENT_KIND.commandEnded:
        return [{ kind: 'wave', wave: this.api.number('event', event, EVENT.wave) }];
      case EVENT_KIND.runtime: {
        const state = this.api.number('event', event, EVENT.runtimeState, 4);
        if (state === RUNTIME_STATE.restricted) {
          throw new Error(`amd-dbgapi ${this.api.version} does not support this program's ROCm runtime`);
        }
        this.hasRuntime = state === RUNTIME_STATE.loaded;
        // Code that was loaded before we came, or goes with the runtime, has no event of its own.
        return [{ kind: 'runtime' }, { kind: 'code-objects' }];
      }
      default:
        return kind === EVENT_KIND.codeObjects ? [{ kind: 'code-objects' }] : [];
    }
  }
}

// The objects of a live process, whose dynamic loader tells us of those that come and go.
import { constants, openSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { isConsistent, listLibraries, loaderBreakpoint } from '../linux/link-map';
import { LoadedObjects } from '../linux/loaded-objects';
import type { LoadedObject } from '../linux/object-files';
import type { ProgramObjects } from '../target/host';
import type { Library } from '../target/target';
import { readAuxv } from './auxv';
import { openAs, openersOf } from './files';
import type { HostProcess } from './host-process';
import { pathToMappedFile } from './mapped-files';

const keyOf = ({ linkMap, dynamic, path }: Library): string => `${linkMap} ${dynamic} ${path}`;

function openObject(process: HostProcess, { path: listed, dynamic }: LoadedObject): number {
  // A launched program has only just opened its files.
  const mayHaveMoved = process.attached && dynamic !== undefined;
  const path = mayHaveMoved ? pathToMappedFile(process, { path: listed, dynamic }) : listed;
  return path.startsWith('/')
    ? openAs(process.pid, path, constants.O_RDONLY, 0)
    : openSync(encodeOsText(process.procFile(path === '' ? 'exe' : `cwd/${path}`)), 'r');
}

export class WatchedObjects extends LoadedObjects implements ProgramObjects {
  /** While the dynamic loader reports its changes to us, its list need not be read again until the next one. */
  private isWatching = false;
  private known?: Library[];
  /** The list before the one change since. What it has at the same place is still the same library. */
  private previous?: Library[];

  /** By `keyOf`, the libraries whose paths led elsewhere when the client first asked. */
  private moved?: Map<string, Library>;

  constructor(private readonly process: HostProcess) {
    super({
      reader: process.reader,
      auxv: () => readAuxv(process),
      region: (address) => process.region(address),
      open: (object) => openObject(process, object),
      openers: (path) => openersOf(process.pid, path),
    });
  }

  override libraries(): Library[] {
    const libraries = this.known ?? listLibraries(this.process.reader.readingAhead(), this.rendezvous(), this.previous);
    if (this.isWatching && libraries.length > 0) this.known = libraries;
    return libraries;
  }

  /** As `libraries`, with paths that lead to the files in memory. A client takes a new path for a new library. */
  librariesForClient(): Library[] {
    const libraries = this.libraries();
    this.moved ??= new Map(
      libraries.flatMap((library) => {
        const path = pathToMappedFile(this.process, library);
        return path === library.path ? [] : [[keyOf(library), { ...library, path }]];
      }),
    );
    return this.moved.size === 0 ? libraries : libraries.map((library) => this.moved?.get(keyOf(library)) ?? library);
  }

  /** For a new client. */
  forgetMoves(): void {
    this.moved = undefined;
  }

  watch(changed: () => void): () => void {
    const rendezvous = this.rendezvous();
    const address =
      (rendezvous && loaderBreakpoint(this.process.reader, rendezvous)) || this.findInLoader('_dl_debug_state');
    if (!address) return () => {};
    const remove = this.process.memory.addHook(this.placeForHook(address), () => {
      if (this.isWatching) this.previous = this.known;
      this.known = undefined;
      this.isWatching = isConsistent(this.process.reader, this.rendezvous());
      if (this.isWatching) changed();
      return undefined;
    });
    return () => {
      this.forgetLibraries();
      remove();
    };
  }

  /** A debugger has a breakpoint of its own in the loader, and shows the code there. */
  private placeForHook(address: bigint): bigint {
    const { process } = this;
    const base = process.owner.client.options.staysUnnoticed && auxvEntry(readAuxv(process), AT.interpreterBase);
    return base ? process.memory.shelterLoaderHook(base, address) : address;
  }

  /** For when the loader may change its list without our hearing of it. */
  forgetLibraries(): void {
    this.known = this.previous = undefined;
    this.isWatching = false;
  }
}

// The plugin contract. A plugin knows its device and nothing of clients; docs/plugins.md explains how to write one.
// Every call comes on the thread that traces the host, and is synchronous.
import type { CodeObject, Image } from '../debuginfo/code-object';
import type { FrameRules } from '../debuginfo/dwarf/frame-table';
import type { Entry, Expression, LocationEntry, Operation, Range } from '../debuginfo/dwarf/model';
import type { Scalar } from '../debuginfo/dwarf/types';
import type { Frame } from '../debuginfo/dwarf/unwind';
import type { ElfSymbol, Section } from '../debuginfo/elf-format';
import type { DumpFile } from './common/dump-file';
import type { DumpedMemory } from './common/dumped-memory';

export const API_VERSION = 1;

/** What a plugin's file exports as `plugin`. Loading it must be cheap: most programs use no accelerator. */
export interface Plugin {
  readonly apiVersion: number;
  readonly name: string;
  /** The vendor's runtime in the host program, such as `libcuda.so`. */
  readonly runtimeLibrary: string;
  /** A program that needs one of these libraries, or has one of these symbols, will open the runtime later. */
  readonly runtimeSigns?: { readonly libraries: readonly string[]; readonly symbols: readonly string[] };
  /** Its library takes one program at a time. `accel-server run` then gives each further one a watcher of its own. */
  readonly servesOneProcess?: boolean;
  /** For programs that have host and device code in one source file. */
  readonly embedded?: EmbeddedCode;
  /** Clients learn registers and spaces when they connect, which may be long before a device exists. */
  readonly registers: readonly DeviceRegister[];
  readonly spaces: readonly AddressSpace[];
  /** Called with the host stopped, after each launch, attach and exec. A throw disables the plugin for that program. */
  start(host: HostProgram): PluginInstance;
  /** For `accel-server doctor`. It may load the vendor's library. */
  diagnose?(): Diagnosis;
  /**
   * For `accel-server core`. Undefined for another vendor's file; a FormatError says what is wrong with its own.
   * `program` is the path of `--exe`.
   */
  openDump?(file: DumpFile, program?: string, host?: DumpedHost): Dump | undefined;
  /**
   * For a device in one of the server's own core files, which have its state and modules. There is no device to ask.
   * Without this such a core shows only its host.
   */
  restore?(modules: readonly DeviceModule[]): RestoredCode;
}

/** The host's core, where a vendor's dump is merged with one or given beside one. */
export interface DumpedHost {
  /** Absent if it is the dump's own. */
  readonly memory?: DumpedMemory;
  /** Where a file that the process had at `path` is now. Throws if only another build of it is found. */
  findFile(path: string): string;
}

export interface RestoredCode extends Pick<Device, 'conventions' | 'disassemble'> {
  /** Those that were given, as `conventions` wants to be handed them. */
  readonly modules: readonly DeviceModule[];
}

/**
 * Device code that a program or library carries. Clients get its lines, functions and variables' names before it is
 * loaded. Without them a client would move a breakpoint on a kernel's line into host code, and refuse its condition.
 */
export interface EmbeddedCode {
  /** The section that holds it. */
  readonly section: string;
  /** A module for each source file, as in `DeviceModule.image`, for any one GPU. A FormatError says what is wrong. */
  modules(section: Buffer): Iterable<Buffer>;
  readonly completeUnits?: Conventions['completeUnits'];
  /** Of the file's functions, those that only launch a kernel, and that clients take for it by its name or its lines. */
  launchStubs(functions: readonly ElfSymbol[]): readonly ElfSymbol[];
  /** Matches the host functions that give the runtime the addresses of the placeholders for the device's variables. */
  readonly registrars?: RegExp;
  /** Matches the host's symbols that those functions name for their own ends. A file with no others is not unpacked. */
  readonly registrarData?: RegExp;
  /**
   * The host's symbols for a call in a constructor, if that registers a variable; a stripped file has no others. One counts
   * only where a module has a variable of that name and size, or where the modules cannot be read.
   */
  registeredBy?(call: CallArguments, textAt: (address: bigint) => string): readonly HostSymbol[];
  /**
   * Of a module's symbols, the names that tell it from other modules. They are the same for every GPU, and after
   * it is loaded. Without them, any loaded variable with a placeholder's name is taken for its own.
   */
  marks?(code: CodeObject): readonly string[];
  /** For a placeholder whose variable the runtime moves: the host's symbol that then points to it. */
  pointerTo?(placeholder: string): string | undefined;
}

/** The first six, where they are constants. Addresses are those of the file. */
export type CallArguments = readonly (bigint | undefined)[];

export type HostSymbol = Pick<ElfSymbol, 'name' | 'value' | 'size'>;

export interface Dump {
  /** Each device has no `execution`. */
  readonly devices: readonly { readonly device: Device; readonly faults: readonly DeviceFault[] }[];
  /** What the dump holds of the memory that `resolvePointer` leaves to the host. Empty where it holds none. */
  readHostMemory?(address: bigint, length: number): Buffer;
}

export type DeviceFault = Extract<DeviceEvent, { kind: 'fault' }>;

export interface Diagnosis {
  /** Whether live programs can be debugged on this machine. */
  readonly works: boolean;
  /** What was found, or what is missing and what to do about it. */
  readonly detail: string;
}

export interface PluginInstance {
  /**
   * Release the device, with all breakpoints out and every wave running. On 'detach' the host is still there, stopped;
   * on 'gone' it has exited or executed another program; on 'failed' the plugin has thrown.
   */
  stop(cause: 'detach' | 'gone' | 'failed'): void;
  /** The server is about to kill the program, which is still there. `stop('gone')` follows. */
  prepareForKill?(): void;
  /**
   * For `monitor api-errors`: sets runtime breakpoints, whose hits call `report` for each failed call of the runtime.
   * Returns the way to remove them. It is called after `start` unless the user has chosen `ignore`. `stops` is for
   * `stop`, which the user has asked for. `print` is the default, and must not slow a program down much.
   */
  watchApiErrors?(report: (failure: ApiFailure) => void, stops: boolean): () => void;
}

export interface ApiFailure {
  /** The function, such as `cudaMalloc`. */
  readonly call: string;
  /** Such as `cudaErrorMemoryAllocation (2): out of memory`. */
  readonly error: string;
}

export interface HostProgram {
  readonly pid: number;
  /** Looks in the program and in loaded libraries, or in the program and `library` alone. */
  findSymbol(name: string, library?: string): bigint | undefined;
  /** The program, whose path is empty, and then its libraries. */
  files(): readonly ProgramFile[];
  /** These work while the host runs, too. */
  readMemory(address: bigint, length: number): Buffer;
  writeMemory(address: bigint, bytes: Buffer): void;
  /** For a flag that makes the runtime wait for a debugger: if the server is killed before `stop`, the old byte is put back. */
  writeGuarded(address: bigint, byte: number): void;
  /**
   * Only in `start`, and in `stop` for a detach: lets the program run, without breakpoints and unknown to the client.
   * Returns whether `isDone` came true in time.
   */
  runUntil(isDone: () => boolean, milliseconds: number): boolean;
  /** Likewise, until a thread comes to `address`. */
  runTo?(address: bigint, milliseconds: number): boolean;
  /** Likewise, while one thread calls `void function(void)`. Throws unless it returns in time. `poll` is called meanwhile. */
  callFunction(address: bigint, milliseconds: number, poll?: () => void): void;
  /** Returns the way to remove it. */
  addBreakpoint(breakpoint: RuntimeBreakpoint): () => void;
  /** The device must be suspended. */
  offerDevice(device: Device): void;
  withdrawDevice(device: Device): void;
  /** Tells the server that `takeEvents` has something. Spurious calls are harmless. */
  wake(): void;
  /** Tells the user of something that is lost while debugging goes on. */
  warn(message: string): void;
}

export interface ProgramFile {
  readonly path: string;
  /** Gives nothing for a file that cannot be read, and may give nothing for one without the text `name` in it. */
  inspect<T>(name: string, look: (fd: number) => T): T | undefined;
}

/** A breakpoint in the vendor's runtime, which the user never sees. */
export interface RuntimeBreakpoint {
  /** One by name waits for its library, however late that is opened. */
  readonly location: { readonly function: string; readonly library?: string } | { readonly address: bigint };
  /** Resolved at each hit. Those that are not found are left out. */
  readonly symbols: readonly string[];
  /** Whether a hit may call `offerDevice`. lldb opens a second target only from a breakpoint that it set itself. */
  readonly offersDevice: boolean;
  /** Runs with the host stopped. `thread` is absent where the client has set the breakpoint: see `offersDevice`. */
  hit(symbols: ReadonlyMap<string, bigint>, thread?: HostThread): void;
}

export interface HostThread {
  readonly tid: number;
  /** A general register, by a name such as `rax`. */
  register(name: string): bigint;
}

export interface DeviceRegister {
  readonly name: string;
  /** Of one lane's part. */
  readonly size: number;
  readonly type: 'integer' | 'float';
}

export interface AddressSpace {
  readonly name: string;
  /** Who shares one copy. The addresses of a 'device' space are pointers; the others are offsets below 64 GiB. */
  readonly scope: 'device' | 'launch' | 'block' | 'wave' | 'lane';
}

export interface SpaceAddress {
  readonly space: string;
  readonly address: bigint;
}

export type Dim3 = readonly [x: number, y: number, z: number];

export interface Launch {
  readonly id: number;
  /** The kernel's address. */
  readonly entry: bigint;
  readonly grid: Dim3;
  readonly block: Dim3;
  readonly blocksDone?: number;
  /** The blocks of a cluster, where the launch has clusters. */
  readonly cluster?: Dim3;
}

/** A warp or wavefront: lanes that are scheduled together. */
export interface Wave {
  /** Above 0, and never reused. Not the hardware slot, which may change while the wave lives. */
  readonly id: number;
  readonly launch: Launch;
  readonly blockIndex: Dim3;
  /** The size of this block, which at the edge of a grid may be smaller than the launch's. */
  readonly blockSize: Dim3;
  /** The index in the block, x fastest, of lane 0. */
  readonly firstThread: number;
  /** How many lanes the hardware gives it, which is `warpSize`. */
  readonly width?: number;
  /** Where the active lanes are. */
  readonly pc: bigint;
  /** Where they have run on to, if `pc` is a faulting instruction of the same function. Registers are as of here. */
  readonly reachedPc?: bigint;
  /** The block's cluster in the grid, and that cluster's size in blocks. */
  readonly cluster?: { readonly index: Dim3; readonly size: Dim3 };
  /** A bit for each lane that exists and has not ended, and for each that the next instruction runs for. */
  readonly live: bigint;
  readonly active: bigint;
  /** And for each that waits at a barrier, if the device can tell. */
  readonly atBarrier?: bigint;
}

export interface LaneId {
  readonly wave: number;
  readonly lane: number;
}

export interface DeviceModule {
  /** Never reused, even at the same address. */
  readonly id: number;
  readonly name: string;
  /** The vendor's ELF file, with its debug sections relocated. */
  readonly image: Buffer;
  /** The same file in a dump. The server then reads only the pieces that it needs, so `image` may be a getter. */
  readonly pieces?: Image;
  /** Added to the image's addresses. */
  readonly bias: bigint;
  /** More code for the image of an earlier module, which stays as long. Its types are not told to the client again. */
  readonly isAddition?: boolean;
}

export interface Call {
  readonly returnAddress: bigint;
  /** The callee's canonical frame address, if the device records it. */
  readonly cfa?: bigint;
}

/**
 * Waves and lanes are read only while the device is suspended. A throw from a call about one lane, about memory, or
 * from `disassemble` or `setWatches`, refuses that request in its words. Any other ends the debugging of the device.
 */
export interface Device {
  readonly name: string;
  readonly conventions: Conventions;
  /** Absent for a dump. */
  readonly execution?: DeviceExecution;
  /** Those that were loaded when the device was offered. Later ones come as events. */
  modules(): readonly DeviceModule[];
  /** Running and queued, the running ones first. Also called while the device runs. */
  launches(): readonly Launch[];
  waves(): readonly Wave[];
  wave(id: number): Wave | undefined;
  /** Asked only of lanes that are not active. */
  lanePc(lane: LaneId): bigint;
  /** Innermost first. Without it the server unwinds by the modules' call frame information. */
  callStack?(lane: LaneId): readonly Call[];
  /** Undefined for a register that this wave does not have. */
  readRegister(lane: LaneId, name: string): Buffer | undefined;
  /**
   * Makes dumps quicker: every lane's part side by side from lane 0 on, or one part that all share. The part of a lane
   * that has none may hold anything. The buffer must not be reused.
   */
  readAllLanes?(wave: number, name: string): Buffer | undefined;
  /** For dumps: where the memory of the first space of 'device' scope is. A range may have gaps of whole 2 MiB. */
  globalMemory?(): readonly Range[];
  writeRegister(lane: LaneId, name: string, bytes: Buffer): void;
  /** May be short where the memory ends. `lane` is given unless the space's scope is 'device'. */
  readMemory(at: SpaceAddress, length: number, lane?: LaneId): Buffer;
  writeMemory(at: SpaceAddress, bytes: Buffer, lane?: LaneId): void;
  /** What a generic pointer points to. Undefined for memory that the host can read as its own. */
  resolvePointer(pointer: bigint): SpaceAddress | undefined;
  /** The reverse, for a space that is not of 'device' scope. */
  makePointer(at: SpaceAddress, lane: LaneId): bigint;
  /** `code` starts with the instruction at `address`. */
  disassemble?(address: bigint, code: Buffer): { readonly size: number; readonly text: string };
}

/** 'not-entered' for a lane that was not active when the function was called. Undefined if it cannot be told. */
export type LanePlace = bigint | 'not-entered' | undefined;

/** The calling convention, and the quirks of the compiler's debug information. Registers have DWARF numbers here. */
export interface Conventions {
  readonly instructionAlignment: number;
  readonly stackPointer: number;
  registerName(dwarfNumber: number): string | undefined;
  /** For a register that DWARF sees as a whole, with so many lanes' parts side by side. */
  lanesInRegister?(dwarfNumber: number): number | undefined;
  /** Whether a callee leaves the register as it was, where its call frame information is silent. */
  isPreserved(dwarfNumber: number): boolean;
  isKernel(symbol: ElfSymbol, section: Section, code: CodeObject): boolean;
  /** For a cast to plain `char` in an expression. */
  readonly isCharUnsigned?: boolean;
  /** Whether a kernel is the runtime's own, such as one that copies memory. `break-on-launch` leaves it out. */
  isRuntimeKernel?(name: string): boolean;
  /** The space that `DW_OP_xderef` names. Undefined means a generic pointer. */
  spaceName?(dwarfSpace: bigint): string | undefined;
  /** The DWARF space of the stack, where call frame information does not name one. Without it, generic pointers. */
  readonly stackSpace?: bigint;
  /**
   * Mends a module's debug information in place, or makes some where the compiler has left only lines. With `whenOpened`
   * a function's contents can wait. An entry that is made up and referred to need not be put into a unit.
   */
  completeUnits?(units: Entry[], code: CodeObject): Entry[];
  /** Of a pointer whose `DW_AT_address_class` is this space. Undefined for a generic pointer. */
  pointerSize?(dwarfSpace: bigint): number | undefined;
  /** For code whose call frame information is missing or has no rules. */
  inferFrameRules?(pc: bigint): FrameRules | undefined;
  /** Corrects the rules that a compiler has written for `pc`. */
  refineFrameRules?(rules: FrameRules, pc: bigint): FrameRules;
  /**
   * For a device without `callStack`, and code without `DW_AT_LLVM_lane_pc`: where the frame's lane, which is not
   * active, goes on in the frame's function.
   */
  inferLanePc?(frame: Frame): LanePlace;
  /** Rewrites a variable's locations into standard or LLVM's heterogeneous DWARF, such as from virtual registers to real ones. */
  refineLocations?(
    locations: readonly LocationEntry[],
    variable: Entry,
    module: DeviceModule,
  ): readonly LocationEntry[];
  /**
   * Every location that holds a value at `pc`, which is an address of the image. `last` is the last operation of the
   * value's location or piece, as `completeUnits` left it. Undefined where that location says all there is.
   */
  copiesAt?(last: Operation, pc: bigint): readonly Expression[] | undefined;
  /** How a whole register holds a narrower value. Without it the rest of the register is left alone. */
  widen?(value: Buffer, isSigned: boolean, dwarfNumber: number): Buffer;
  /** The bytes of a result of at most 16 bytes, just after its function has returned. */
  returnValue?(size: number, scalars: readonly Scalar[], register: (dwarfNumber: number) => Buffer): Buffer;
  /**
   * Likewise for a larger result: its bytes, where it is, or undefined if that is lost. `pc` is the return address.
   * `scalars` is empty for a class that C++ never returns in registers, which may be of any size.
   */
  largeReturnValue?(
    size: number,
    scalars: readonly Scalar[],
    register: (dwarfNumber: number) => Buffer,
    pc: bigint,
  ): Buffer | SpaceAddress | undefined;
}

/** Every event leaves the whole device suspended. */
export type DeviceEvent =
  /** The wave's pc is the breakpoint's address. */
  | { readonly kind: 'breakpoint'; readonly wave: number }
  /** The stepping wave has completed an instruction, or has ended. `movedOthers`: waves ran that were not resumed. */
  | { readonly kind: 'stepped'; readonly movedOthers?: boolean }
  /**
   * Only some waves were resumed, and they have all ended or wait for others. With `needsAll` the device has
   * declined a step, and takes it only as `resume('all', step)`.
   */
  | { readonly kind: 'stalled'; readonly needsAll?: boolean }
  /** `signal` is Linux's number. The faulting instruction is at `faultPc`, or without one at the lane's pc. */
  | {
      readonly kind: 'fault';
      readonly lane: LaneId;
      readonly signal: number;
      readonly description: string;
      readonly faultPc?: bigint;
    }
  /** One for each watch that an instruction has met. `space` is given unless the memory is global. `lanes` has a bit for each lane that has, where the device can tell. */
  | {
      readonly kind: 'watch';
      readonly lane: LaneId;
      readonly lanes?: bigint;
      readonly address: bigint;
      readonly space?: string;
    }
  /** The server acknowledges once the client has had its chance to set breakpoints, before any new code can run. */
  | { readonly kind: 'module-loaded'; readonly module: DeviceModule; acknowledge(): void }
  | { readonly kind: 'module-unloaded'; readonly id: number; acknowledge(): void };

export interface DeviceWatch {
  readonly address: bigint;
  readonly length: number;
  readonly on: 'write' | 'read' | 'any';
  /** For one of `watchableSpaces`: `address` is in the copy of that space which this lane sees. */
  readonly within?: { readonly space: string; readonly lane: LaneId };
}

/** Where a lane goes from an instruction. A 'branch' may go on to the next one instead, and a 'call' returns there. */
export type Flow =
  | { readonly kind: 'next' | 'return'; readonly size: number }
  | { readonly kind: 'branch' | 'jump' | 'call'; readonly size: number; readonly target: bigint };

/** How a device can run its waves. What is left out is as `DeviceExecution.resume` describes. */
export interface RunAbilities {
  /** False for a device that can only run all waves, or step one while the others wait. The server then steps in turns. */
  readonly runsSubsets?: boolean;
  /**
   * Runs one wave until its pc is `address`, which ends in 'stepped', or until any other event. 'stepped' may come
   * sooner, but only after an instruction.
   */
  runTo?(wave: number, address: bigint): void;
  /**
   * Lets the server run a wave through code that it would otherwise step. Undefined for an instruction that may wait for
   * another wave, end the lane without an event, or go where the code does not tell. `code` starts with it.
   */
  flowAt?(address: bigint, code: Buffer): Flow | undefined;
  /**
   * For a device whose step blocks at a barrier, and lets the block's other waves run there: whether this wave's next
   * step would. The server first reports the events that those waves have stopped for.
   */
  stepRunsBlock?(wave: number): boolean;
}

export interface DeviceExecution {
  readonly abilities?: RunAbilities;
  /** The spaces besides global memory that `setWatches` takes. */
  readonly watchableSpaces?: readonly string[];
  suspend(): void;
  /**
   * Runs these waves, and lets new ones start only with 'all'. `step` executes one instruction; at a barrier that
   * lasts until the barrier lets go. A wave that a hit or a step left on a breakpoint goes past it without an event.
   */
  resume(run: 'all' | readonly number[], step?: number): void;
  /** Empty while the device runs. */
  takeEvents(): readonly DeviceEvent[];
  insertBreakpoint(address: bigint): void;
  removeBreakpoint(address: bigint): void;
  /** Hands a fault to the vendor's runtime, as if no debugger were there. Without this the wave tries again. */
  deliverFault(wave: number): void;
  /** Absent where the hardware has no watchpoints. Replaces the earlier ones. */
  setWatches?(watches: readonly DeviceWatch[]): void;
}

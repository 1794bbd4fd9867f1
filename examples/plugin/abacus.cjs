// A whole plugin, for the toy accelerator of abacus.c: accel-server --plugin ./abacus.cjs :2345 ./abacus
// It shows lanes, registers and an address space. Breakpoints and steps would take `execution`, and source lines a module.
// @ts-check
/** @import { Conventions, Device, HostProgram, LaneId, Plugin, SpaceAddress, Wave } from 'accel-server/plugin' */

const LANES = 8;
/** Offsets in the runtime's structures. A real plugin asks the vendor's debug library instead. */
const DEVICE = { isOn: 0n, lanes: 8n };
const LANE = { pc: 0n, sum: 8n, scratch: 16n, size: 32n };
const SCRATCH_SIZE = 16n;
const ALL_LANES = (1n << BigInt(LANES)) - 1n;

/** @type {Conventions} */
const CONVENTIONS = {
  instructionAlignment: 4,
  stackPointer: 0,
  registerName: (number) => (number === 0 ? 'sum' : undefined),
  isPreserved: () => false,
  isKernel: () => false,
};

/** @implements {Device} */
class Abacus {
  name = 'Abacus';
  conventions = CONVENTIONS;

  /**
   * @param {HostProgram} host
   * @param {bigint} address
   */
  constructor(host, address) {
    this.host = host;
    this.address = address;
  }

  modules() {
    return [];
  }

  launches() {
    return this.waves().map(({ launch }) => launch);
  }

  /** @returns {Wave[]} */
  waves() {
    const block = /** @type {const} */ ([LANES, 1, 1]);
    return [
      {
        id: 1,
        launch: { id: 1, entry: 0n, grid: [1, 1, 1], block },
        blockIndex: [0, 0, 0],
        blockSize: block,
        firstThread: 0,
        pc: this.lanePc({ wave: 1, lane: 0 }),
        live: ALL_LANES,
        active: ALL_LANES,
      },
    ];
  }

  /** @param {number} id */
  wave(id) {
    return this.waves().find((wave) => wave.id === id);
  }

  /** @param {LaneId} lane */
  lanePc(lane) {
    return this.host.readMemory(this.fieldOf(lane, LANE.pc), 8).readBigUInt64LE();
  }

  /** @type {Device['readRegister']} */
  readRegister(lane, name) {
    return name === 'sum' ? this.host.readMemory(this.fieldOf(lane, LANE.sum), 8) : undefined;
  }

  /** @type {Device['writeRegister']} */
  writeRegister(lane, _name, bytes) {
    this.host.writeMemory(this.fieldOf(lane, LANE.sum), bytes);
  }

  /** @type {Device['readMemory']} */
  readMemory(at, length, lane) {
    // A read may come short where the memory ends.
    const size = Math.min(length, Number(SCRATCH_SIZE - at.address));
    return this.host.readMemory(this.scratchOf(lane, at, 1), size);
  }

  /** @type {Device['writeMemory']} */
  writeMemory(at, bytes, lane) {
    this.host.writeMemory(this.scratchOf(lane, at, bytes.length), bytes);
  }

  /** Every pointer is the host's. */
  resolvePointer() {
    return undefined;
  }

  /** @type {Device['makePointer']} */
  makePointer(at, lane) {
    return this.scratchOf(lane, at, 0);
  }

  /**
   * @param {LaneId} id
   * @param {bigint} offset
   */
  fieldOf({ lane }, offset) {
    return this.address + DEVICE.lanes + BigInt(lane) * LANE.size + offset;
  }

  /**
   * A throw refuses the request, in these words.
   * @param {LaneId | undefined} lane
   * @param {SpaceAddress} at
   * @param {number} length
   */
  scratchOf(lane, { address }, length) {
    if (!lane || address + BigInt(length) > SCRATCH_SIZE)
      throw new Error(`a lane has ${SCRATCH_SIZE} bytes of scratch`);
    return this.fieldOf(lane, LANE.scratch + address);
  }
}

/** @type {Plugin} */
exports.plugin = {
  apiVersion: 1,
  name: 'abacus',
  runtimeLibrary: 'libabacus.so',
  registers: [{ name: 'sum', size: 8, type: 'integer' }],
  spaces: [{ name: 'scratch', scope: 'lane' }],
  start(host) {
    /** @param {bigint | undefined} address */
    const offerIfOn = (address) => {
      if (address && host.readMemory(address + DEVICE.isOn, 1)[0]) host.offerDevice(new Abacus(host, address));
    };
    // After an attach it may be on already.
    offerIfOn(host.findSymbol('abacus'));
    host.addBreakpoint({
      location: { function: 'abacus_switched_on' },
      symbols: ['abacus'],
      offersDevice: true,
      hit: (symbols) => offerIfOn(symbols.get('abacus')),
    });
    return { stop() {} };
  },
};

// Prints what the plugin makes of code objects, as JSON. It is a program because the library needs its own environment.
import { readFileSync } from 'node:fs';
import { conventionsFor } from '../../plugins/amd/conventions';
import { openDbgapi } from '../../plugins/amd/dbgapi';
import { Module } from '../../plugins/amd/modules';

function describe(path: string) {
  const module = new Module({ api: openDbgapi() }, 1, path, readFileSync(path), 0n);
  const { architecture, stackModel } = module;
  const conventions = conventionsFor([architecture], { at: () => module });
  const symbols = module.code.symbols();
  const code = module.functionAt(symbols.find(({ name }) => name === 'descend').value);
  const placesAt = ({ address }) => {
    const values = module.valuesAt(address);
    return ['s30', 's31', 's32', 's33'].map((name) => values.find(name)?.place);
  };
  const call = code.find(({ mnemonic }) => mnemonic === 's_swappc_b64');
  const numbers = [...architecture.registersByNumber.keys()];
  return {
    name: architecture.name,
    stackModel,
    breakpoint: architecture.disassemble(0n, architecture.breakpoint).text,
    stackPointer: conventions.stackPointer,
    registers: Object.fromEntries(
      numbers.map((n) => [n, [conventions.registerName(n), conventions.lanesInRegister(n) ?? 1]]),
    ),
    spaces: [0n, 1n, 2n, 3n, 5n, 6n].map((n) => [conventions.spaceName(n), conventions.pointerSize(n)]),
    apertures: [0x1000n, 1n << 48n, 2n << 48n].map((pointer) => architecture.apertureOf(pointer, 0, 0)?.name),
    kernels: symbols.filter((symbol) => conventions.isKernel(symbol, undefined, module.code)).map(({ name }) => name),
    placesOnEntry: placesAt(code[0]),
    placesAtCall: placesAt({ address: call.address + BigInt(call.size) - 1n }),
    unwindable: code.filter((each) => placesAt(each).every(Boolean)).length / code.length,
  };
}

console.log(JSON.stringify(process.argv.slice(2).map(describe)));

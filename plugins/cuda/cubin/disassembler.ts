// NVIDIA does not document its instructions, so they are decoded by its own nvdisasm, where that is installed.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Device } from '../../api';
import { INSTRUCTION_SIZE } from '../machine';

/** Starting nvdisasm costs far more than decoding. */
const BATCH_SIZE = 1024 * INSTRUCTION_SIZE;
const TIMEOUT_MS = 20_000;

function runNvdisasm(architecture: string, address: bigint, code: Buffer): string {
  const directory = mkdtempSync(join(tmpdir(), 'accel-server-'));
  try {
    const file = join(directory, 'code');
    writeFileSync(file, code);
    const PATH = `${process.env.PATH}:${process.env.CUDA_HOME ?? '/usr/local/cuda'}/bin`;
    const args = ['--binary', architecture, '--base-address', `0x${address.toString(16)}`, file];
    const run = spawnSync('nvdisasm', args, { env: { ...process.env, PATH }, encoding: 'utf8', timeout: TIMEOUT_MS });
    if (run.error)
      throw new Error(`nvdisasm, of the CUDA toolkit, is needed on the server's PATH: ${run.error.message}`);
    if (run.status !== 0) throw new Error(`nvdisasm failed: ${run.stderr.trim()}`);
    return run.stdout;
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/** `smType` gives the architecture at an address, such as `sm_90`. */
export function disassembler(smType: (address: bigint) => string): NonNullable<Device['disassemble']> {
  let batch = { address: 0n, code: Buffer.alloc(0), lines: [] as string[] };
  return (address, code) => {
    const offset = Number(address - batch.address);
    const instruction = code.subarray(0, INSTRUCTION_SIZE);
    if (offset < 0 || !batch.code.subarray(offset, offset + INSTRUCTION_SIZE).equals(instruction)) {
      const part = Buffer.from(code.subarray(0, BATCH_SIZE));
      const output = runNvdisasm(smType(address).replace('sm_', 'SM'), address, part);
      const lines = Array.from(output.matchAll(/^\s*\/\*[0-9a-f]+\*\/\s*(.*?)\s*;/gm), ([, text]) => text ?? '');
      batch = { address, code: part, lines };
    }
    return { size: INSTRUCTION_SIZE, text: batch.lines[Number(address - batch.address) / INSTRUCTION_SIZE] ?? '(bad)' };
  };
}

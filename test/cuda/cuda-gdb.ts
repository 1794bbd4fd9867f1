import { join } from 'node:path';
import { CommandClient } from '../support/command-client';
import { CUDA_TOOLS } from './cubin';

/** NVIDIA's own debugger, driven as a user drives it. */
export class CudaGdb extends CommandClient {
  readonly prompt = '(gdb)';

  constructor(program: string, env: Record<string, string>) {
    const settings = ['width 0', 'height 0', 'confirm off', 'breakpoint pending on', 'prompt'];
    const options = settings.flatMap((each) => ['-iex', `set ${each}`]);
    super([join(CUDA_TOOLS, 'cuda-gdb'), '-q', '-nx', ...options, program], { env });
  }

  async command(text: string): Promise<string> {
    this.child.type(`${text}\necho <done>\\n`);
    return (await this.child.waitFor(/<done>\n/)).before;
  }
}

import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);
const cleanUps: (() => unknown)[] = [];

export function afterTest(action: () => unknown): void {
  cleanUps.push(action);
}

/** Runs them all, and then fails if one did. */
export async function cleanUp(): Promise<void> {
  const failures = [];
  for (const action of cleanUps.splice(0).reverse()) {
    try {
      await action();
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}

export function scratchDirectory(): string {
  const path = mkdtempSync(join(tmpdir(), 'accel-test-'));
  afterTest(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** Text that arrives over time, and can be waited for. */
export class Output {
  all = '';
  private consumed = 0;
  private ended = false;
  private wake = () => {};

  constructor(private readonly name: string) {}

  append(text: string): void {
    this.all += text;
    this.wake();
  }

  end(): void {
    this.ended = true;
    this.wake();
  }

  /** Returns the match, and as `before` what came since the last one. */
  async waitFor(pattern: RegExp): Promise<RegExpExecArray & { before: string }> {
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      this.wake();
    }, PATIENCE_MS);
    try {
      for (;;) {
        const rest = this.all.slice(this.consumed);
        const match = pattern.exec(rest);
        if (match) {
          this.consumed += match.index + match[0].length;
          return Object.assign(match, { before: rest.slice(0, match.index) });
        }
        if (this.ended || timedOut) {
          throw new Error(
            `${this.name} ${this.ended ? 'ended' : 'hangs'} without ${pattern}:\n${this.all.slice(-4000)}`,
          );
        }
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
      }
    } finally {
      clearTimeout(timer);
    }
  }
}

/** A process that ends with the test. */
export class Child {
  readonly process: ChildProcess;
  readonly output: Output;
  /** The exit code, or the signal's name. */
  readonly exited: Promise<number | string>;

  constructor(command: readonly string[], options: SpawnOptions = {}) {
    const [file = '', ...args] = command;
    this.process = spawn(file, args, { ...options, env: { ...process.env, DEBUGINFOD_URLS: '', ...options.env } });
    this.output = new Output(command.join(' ').slice(0, 200));
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream?.setEncoding('utf8').on('data', (text) => this.output.append(text));
    }
    this.process.stdin?.on('error', () => {});
    this.process.on('close', () => this.output.end());
    this.exited = new Promise((resolve, reject) => {
      this.process.on('exit', (code, signal) => resolve(code ?? String(signal))).on('error', reject);
    });
    afterTest(async () => {
      this.process.kill('SIGKILL');
      await this.exited;
      for (const stream of this.process.stdio) stream?.destroy();
    });
  }

  get pid(): number {
    return Number(this.process.pid);
  }

  waitFor(pattern: RegExp) {
    return this.output.waitFor(pattern);
  }

  type(line: string): void {
    this.process.stdin?.write(`${line}\n`);
  }

  /** Waits for the end of its output too. */
  async finish(): Promise<{ status: number | string; output: string }> {
    await this.output.waitFor(/(?!)/).catch((error) => {
      if (error.message.includes(' hangs without ')) throw error;
    });
    return { status: await this.exited, output: this.output.all };
  }
}

export function run(command: readonly string[], options: SpawnOptions = {}) {
  return new Child(command, { stdio: ['ignore', 'pipe', 'pipe'], ...options }).finish();
}

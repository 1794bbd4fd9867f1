// Starts sessions: the adapter's command, and what a configuration leaves out.
import { access, constants, open, readdir, readFile, stat } from 'node:fs/promises';
import { basename, delimiter, join, parse } from 'node:path';
import * as vscode from 'vscode';
import { DEBUG_TYPE } from './lanes';

const REMEMBERED_PROGRAM = 'program';

const NOT_PROGRAMS = '{**/node_modules/**,**/.*/**,**/CMakeFiles/**}';
/** Libraries are executable ELF files too. */
const PROGRAM_NAME = /^[^.]+(\.(out|exe|elf|bin|x))?$/;
const X86_64_ELF = /^7f454c4602.{22}0[23]003e00$/;
/** A process that has one of these mapped is offered first. */
const GPU_RUNTIMES = /\/lib(cuda|hsa-runtime64|mockaccel)\.so/;

const succeeds = (request: Promise<unknown>): Promise<boolean> =>
  request.then(
    () => true,
    () => false,
  );

async function isCommand(command: string): Promise<boolean> {
  const places = command.includes('/')
    ? [command]
    : (process.env.PATH ?? '').split(delimiter).map((each) => join(each, command));
  return (await Promise.all(places.map((path) => succeeds(access(path, constants.X_OK))))).includes(true);
}

export const adapterFactory: vscode.DebugAdapterDescriptorFactory = {
  async createDebugAdapterDescriptor({ workspaceFolder }) {
    const settings = vscode.workspace.getConfiguration(DEBUG_TYPE, workspaceFolder);
    const command = settings.get('path', 'accel-server');
    if (!(await isCommand(command)))
      throw new Error(`${command} was not found. Put it on PATH, or set accel-server.path.`);
    const options = { cwd: workspaceFolder?.uri.fsPath, env: { PATH: process.env.PATH ?? '' } };
    return new vscode.DebugAdapterExecutable(command, ['dap', '--with', settings.get('lldbDap', 'lldb-dap')], options);
  },
};

async function isHostProgram(path: string): Promise<boolean> {
  if (!PROGRAM_NAME.test(basename(path)) || !(await succeeds(access(path, constants.X_OK | constants.R_OK))))
    return false;
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(20)).finally(() => file.close());
  return X86_64_ELF.test(buffer.toString('hex'));
}

async function programsInWorkspace(): Promise<string[]> {
  const programs = [];
  for (const { fsPath } of await vscode.workspace.findFiles('**', NOT_PROGRAMS))
    if (await isHostProgram(fsPath)) programs.push(fsPath);
  return programs.sort();
}

async function browse(title: string): Promise<string | undefined> {
  return (await vscode.window.showOpenDialog({ title }))?.[0]?.fsPath;
}

export async function chooseProgram(memory: vscode.Memento, known?: readonly string[]): Promise<string | undefined> {
  const title = 'The program to debug, built with -g (and -G for nvcc)';
  const items = (known ?? (await programsInWorkspace())).map((path) => ({
    label: vscode.workspace.asRelativePath(path),
    path,
  }));
  const chosen = await vscode.window.showQuickPick([...items, { label: 'Another file…', path: undefined }], { title });
  const path = chosen && (chosen.path ?? (await browse(title)));
  if (path) await memory.update(REMEMBERED_PROGRAM, path);
  return path;
}

/** The one that is named like the open file, or was chosen before, or is the only one. */
async function likelyProgram(memory: vscode.Memento): Promise<string | undefined> {
  const programs = await programsInWorkspace();
  const stem = parse(vscode.window.activeTextEditor?.document.fileName ?? '').name;
  const namesakes = programs.filter((path) => parse(path).name === stem);
  const remembered = memory.get<string>(REMEMBERED_PROGRAM);
  if (namesakes.length === 1) return namesakes[0];
  if (remembered && (await isHostProgram(remembered))) return remembered;
  return programs.length === 1 ? programs[0] : chooseProgram(memory, programs);
}

export function configurationProvider(memory: vscode.Memento): vscode.DebugConfigurationProvider {
  return {
    async resolveDebugConfiguration(folder, given) {
      // Without a launch.json it is empty.
      const configuration: vscode.DebugConfiguration = given.type
        ? { ...given }
        : { ...given, type: DEBUG_TYPE, request: 'launch', name: 'Run' };
      const { request, program, pid, remote, dump, serverCommand } = configuration;
      configuration.cwd ??= folder?.uri.fsPath;
      if (program || pid || remote || dump || serverCommand) return configuration;
      const found = await (request === 'attach' ? pickProcess() : likelyProgram(memory));
      return found ? { ...configuration, [request === 'attach' ? 'pid' : 'program']: found } : undefined;
    },
  };
}

async function describeProcess(pid: string): Promise<(vscode.QuickPickItem & { pid: string; usesGpu: boolean })[]> {
  const read = (name: string): Promise<string> => readFile(`/proc/${pid}/${name}`, 'utf8').catch(() => '');
  const owner = await stat(`/proc/${pid}`).catch(() => undefined);
  const [program = '', ...args] = (await read('cmdline')).split('\0');
  if (!program || (process.getuid?.() !== 0 && owner?.uid !== process.getuid?.())) return [];
  const usesGpu = GPU_RUNTIMES.test(await read('maps'));
  const label = `${usesGpu ? '$(circuit-board) ' : ''}${basename(program)}`;
  return [{ label, description: pid, detail: [program, ...args].join(' '), pid, usesGpu }];
}

export async function pickProcess(): Promise<string | undefined> {
  const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name));
  const items = (await Promise.all(pids.map(describeProcess))).flat();
  items.sort((a, b) => Number(b.usesGpu) - Number(a.usesGpu) || Number(b.pid) - Number(a.pid));
  const options = { title: 'Attach to a process', matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.pid;
}

function start(configuration: { name: string; [field: string]: unknown }): Thenable<boolean> {
  return vscode.debug.startDebugging(vscode.workspace.workspaceFolders?.[0], {
    type: DEBUG_TYPE,
    request: 'attach',
    ...configuration,
  });
}

export async function attachToProcess(): Promise<void> {
  const pid = await pickProcess();
  if (pid) await start({ name: `Process ${pid}`, pid, stopOnEntry: true });
}

export async function openDump(): Promise<void> {
  const dump = await browse('Open a core dump');
  if (dump) await start({ name: basename(dump), dump });
}

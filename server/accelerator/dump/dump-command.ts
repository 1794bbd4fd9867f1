import { absolutePath } from '../../../bytes/paths';
import { TargetError } from '../../target/errors';
import type { Host } from '../../target/host';
import type { MonitorCommand } from '../../target/target';
import type { Targets } from '../accelerators';
import { finishWriting, writeCore } from './write/write-core';

export function dumpCommand(host: Host, targets: Targets): MonitorCommand {
  return {
    name: 'dump',
    usage: '[full] FILE',
    summary: "Write a core file of the process and its devices, on the server's machine",
    run(words, { pid }, print) {
      const kind = words[0] === 'full' ? 'full' : 'small';
      const name = words.slice(kind === 'full' ? 1 : 0).join(' ');
      if (!name) throw new TargetError('refused', 'name the file, as in: dump [full] FILE');
      if (!pid) throw new TargetError('refused', 'no program is being debugged');
      // In non-stop mode threads may be running.
      const release = host.execution.hold();
      try {
        const path = absolutePath(name.replace(/^"(.*)"$/, '$1'));
        const steps = writeCore({ host, pid, kind, path, devices: targets.suspendDevices(pid) });
        return `${finishWriting(steps, (line) => print(`${line}\n`)).join('\n')}\n`;
      } finally {
        release();
      }
    },
  };
}

const tasks: (() => void)[] = [];

function runTasks(): void {
  for (; tasks.length > 0; tasks.shift()) tasks[0]?.();
}

/**
 * As `process.nextTick`, which costs more than answering a packet. Node's own ticks wait for these, so use this one
 * wherever the order matters. A task that is waiting already is not added again.
 */
export function soon(task: () => void): void {
  if (tasks.indexOf(task, 1) < 0 && tasks.push(task) === 1) process.nextTick(runTasks);
}

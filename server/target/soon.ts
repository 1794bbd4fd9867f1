// As `process.nextTick`, for the path of a stop. There each of Node's ticks would cost as much as a packet.

type Job = () => void;

const due: Job[] = [];
const last = new Set<Job>();
let isScheduled = false;

function runJobs(): void {
  while (due.length > 0) {
    (due.shift() as Job)();
    if (due.length > 0) continue;
    for (const job of last) due.push(job);
    last.clear();
  }
  isScheduled = false;
}

/** Runs the job after the current one, in order, and before the event loop's next turn. */
export function soon(job: Job): void {
  due.push(job);
  if (isScheduled) return;
  isScheduled = true;
  process.nextTick(runJobs);
}

/** Runs the job once no other is left, however often it was asked for until then. */
export function beforeSleep(job: Job): void {
  if (isScheduled) last.add(job);
  else soon(job);
}

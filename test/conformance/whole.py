"""Runs every file of a suite, and the peer on those where it could do better. See docs/conformance.md."""

import collections
import json
import os
import re
import shutil
import signal
import sys
import time
import traceback

import suite as common

POLL = 0.25  # seconds
MOST_JOBS = 4  # times as many as were asked for, while files wait and leave the processors idle


def idle_seconds():
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[4]) / os.sysconf("SC_CLK_TCK")


def lost(ours, peer):
    """The cases that only the peer passes. Numbers in names are ids and addresses, which differ from run to run."""
    def shape(name):
        return re.sub(r"suite\w{8}|0x[0-9a-f]+|\d+", "#", name)

    spare = collections.Counter(map(shape, ours["passed"]))
    same = collections.Counter(ours["passed"])
    others = []
    for name in peer["passed"]:
        if same[name]:
            same[name] -= 1
            spare[shape(name)] -= 1
        else:
            others.append(name)
    missing = []
    for name in others:
        spare[shape(name)] -= 1
        if spare[shape(name)] < 0:
            missing.append(name)
    return missing


class WholeRun:
    def __init__(self, suite, tree, server, directory, timeout):
        self.suite, self.tree, self.server, self.directory, self.timeout = suite, tree, server, directory, timeout
        self.peer = suite.peer()

    def folder(self, file):
        return self.directory / file.replace("/", "_")

    def result(self, file):
        path = self.folder(file) / "result.json"
        return json.loads(path.read_text()) if path.exists() else None

    def attempt(self, file, test, server, name):
        logs = self.folder(file) / name
        logs.mkdir(exist_ok=True)
        start, used = time.monotonic(), sum(os.times()[:4])
        passed, failed = common.run_test(self.suite, self.tree, server, test, logs, self.timeout)
        ran, skipped = self.suite.coverage(common.log_file(logs, test), test)
        return {"test": test, "ran": ran, "passed": passed, "failed": failed, "skipped": skipped,
                "seconds": round(time.monotonic() - start, 1), "cpu": round(sum(os.times()[:4]) - used, 1)}

    def judge_way(self, file, test):
        """Ask the peer about any doubt, and give a loss a second try."""
        ours = self.attempt(file, test, self.server, "ours")
        result = {"ours": ours, "lost": []}
        if ours["failed"] or ours["ran"] and ours["skipped"]:
            result["peer"] = peer = self.attempt(file, test, self.peer, "peer")
            if first := peer["ran"] and lost(ours, peer):
                again = self.attempt(file, test, self.server, "again")
                result.update(ours=again, first=ours, lost=lost(again, peer), lost_at_first=first)
        return result

    def judge(self, file):
        """A way in which nothing runs, or both servers fail, may be the wrong one for the file."""
        results = []
        for test in self.suite.ways(file):
            results.append(result := self.judge_way(file, test))
            ours = result["ours"]
            if result["lost"] or ours["ran"] and ours["passed"] and not ours["failed"]:
                break
        result = max(results, key=lambda each: (len(each["lost"]), each["ours"]["ran"], len(each["ours"]["passed"])))
        if not any("peer" in each for each in results):
            shutil.rmtree(self.folder(file) / "ours")
        unfinished = self.folder(file) / "unfinished.json"
        unfinished.write_text(json.dumps(result, indent=1))
        unfinished.rename(self.folder(file) / "result.json")

    def start(self, file):
        shutil.rmtree(self.folder(file), ignore_errors=True)
        self.folder(file).mkdir(parents=True)
        if job := os.fork():
            return job
        try:
            common.isolate(hide_debug_files=True)
            self.judge(file)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)

    def run(self, files, jobs):
        waiting, running, has_room = collections.deque(files), {}, False
        try:
            while waiting or running:
                if waiting and len(running) < (MOST_JOBS * jobs if has_room else jobs):
                    file, has_room = waiting.popleft(), False
                    running[self.start(file)] = file
                elif job := os.waitpid(-1, os.WNOHANG)[0]:
                    file = running.pop(job)
                    print(self.line(file), f"({len(waiting) + len(running)} to go)")
                else:
                    before = idle_seconds()
                    time.sleep(POLL)
                    has_room = idle_seconds() - before > POLL / 4
        finally:
            for job in running:
                os.kill(job, signal.SIGTERM)

    def line(self, file):
        if not (result := self.result(file)):
            return f"FAIL {file} has no result"
        ours = result["ours"]
        if not ours["ran"] and not result["lost"]:
            return f"--   {file} runs nothing here"
        passed, missed = len(ours["passed"]), len(result["lost"])
        note = f", {len(result['lost_at_first'])} lost at the first try" if "first" in result else ""
        return f"{'FAIL' if missed else 'ok  '} {ours['test']} {passed}/{passed + missed} {ours['seconds']}s{note}"

    def report(self, files):
        """Print what is left and the figures; return whether nothing is left."""
        groups = collections.defaultdict(collections.Counter)
        for file in files:
            counts = collections.Counter(files=1)
            if not (result := self.result(file)):
                counts["not run"] = 1
            elif result["ours"]["ran"] or result["lost"]:
                cut_off = [line for line in result["ours"]["failed"] if line.startswith("TIMEOUT")]
                counts.update({"ran": 1, "peer ran": "peer" in result, "second try": "first" in result,
                               "cut off": len(cut_off), "passed": len(result["ours"]["passed"]),
                               "lost": len(result["lost"])})
                if "first" in result or cut_off:
                    print(self.line(file))
                    for line in cut_off + result["lost"][:10] + ["..."] * (len(result["lost"]) > 10):
                        print("      ", line)
            for group in (file.partition("/")[0], "total"):
                groups[group].update(counts)
        total = groups["total"] = groups.pop("total")
        columns = ["files", "not run", "ran", "peer ran", "second try", "cut off", "passed", "lost"]
        print(" " * 12, *(f"{column:>10}" for column in columns))
        for group, counts in groups.items():
            print(f"{group:12}", *(f"{counts[column]:10}" for column in columns))
        if total["passed"]:
            print(f"{total['passed'] / (total['passed'] + total['lost']):.3%} of the cases that either server passes")
        return not any(total[column] for column in ("lost", "not run", "cut off"))


def main(suite, tree, server, args):
    run = WholeRun(suite, tree, server, args.whole.resolve() / suite.name, args.timeout or 600)
    files = suite.all_files(tree)
    if args.tests:
        files = list(dict.fromkeys(file for part in args.tests for file in files if part in file))
    if not files:
        sys.exit("no file of the suite has such a name")
    run.run([file for file in files if args.again or not run.result(file)] if args.jobs else [], args.jobs)
    sys.exit(0 if run.report(files) else 1)

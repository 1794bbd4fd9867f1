"""What gdb-suite and lldb-suite have in common. See docs/conformance.md."""

import argparse
import contextlib
import ctypes
import fcntl
import os
import resource
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "accel-server/suites"
STARTED = "SERVER STARTED:"  # goes into a test's log each time the test starts the server
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
ENVIRONMENT = {"DEBUGINFOD_URLS": "", "SHELL": "/bin/bash", "LC_ALL": "C.UTF-8"}


def run(*argv, **options):
    """Run a set-up command, which has to succeed; return its output."""
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, argv))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def installed_version(package):
    query = ["dpkg-query", "-Wf", "${db:Status-Status} ${Version}", package]
    status, _, version = subprocess.run(query, capture_output=True, text=True).stdout.partition(" ")
    return version if status == "installed" else None


def install(packages):
    if missing := [p for p in packages if not installed_version(p)]:
        print("installing", *missing)
        apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        subprocess.run([*apt, "update"], capture_output=True)  # an unrelated source may be down
        run(*apt, "install", "-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", *missing)


def sources(suite):
    """The suite's tree in the cache, unpacked on first use."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{suite.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        install(suite.packages)
        version = suite.version() if hasattr(suite, "version") else installed_version(suite.packages[0])
        tree = CACHE / f"{suite.name}-{version.rpartition(':')[2].replace('~', '-')}"
        if not tree.exists():
            print("unpacking the test suite into", tree)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                suite.unpack(Path(scratch), version).rename(tree)
    return tree


def isolate(hide_debug_files=False):
    """Go on as the init of new process and network namespaces, where allowed.

    Some tests kill a process id that they read through the server, which may be wrong.
    Without the C library's debug files, a client needs a third less processor time.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if libc.unshare(0x60020000):  # CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWNS
        print("warning: no namespaces; the tests share this machine's ports and process ids")
        libc.prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
        return
    if child := os.fork():
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: os.kill(child, number))
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    libc.prctl(1, signal.SIGKILL, 0, 0, 0)  # PR_SET_PDEATHSIG
    if (libc.mount(None, b"/", None, 0x44000, None)  # MS_REC | MS_PRIVATE
            or libc.mount(b"proc", b"/proc", b"proc", 0, None)):
        sys.exit(f"cannot mount a private /proc: {os.strerror(ctypes.get_errno())}")
    if hide_debug_files:
        libc.mount(b"none", b"/usr/lib/debug", b"tmpfs", 0, None)
    with socket.socket() as s:
        fcntl.ioctl(s, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def children():
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(stat.parent.name)


def end_descendants():
    """Kill our children; theirs then become ours, until none is left."""
    while pids := list(children()):
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, os.WNOHANG)  # no blocking: a tracee is only released by its tracer
        time.sleep(0.01)


def start_afresh():
    """Tests look at signal dispositions, so do not pass on those of nohup or a background job."""
    os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)


def log_file(logs, test):
    return logs / (test.replace("/", "_") + ".log")


def run_test(suite, tree, server, test, logs, timeout):
    """Run one test file; return (names of passed cases, descriptions of everything else)."""
    log = log_file(logs, test)
    log.write_text("")
    with tempfile.TemporaryDirectory(prefix="suite") as work, open(log, "a") as out:
        launcher = Path(work, "server")
        launcher.write_text(
            f'#!/bin/sh\nprintf "%s\\n" "{STARTED} $*" >> {shlex.quote(str(log))}\n'
            f'exec {shlex.quote(server)} "$@"\n')
        launcher.chmod(0o755)
        argv, env = suite.command(tree, test, Path(work), launcher)
        process = subprocess.Popen(
            argv, cwd=work, env={**os.environ, **ENVIRONMENT, "TMPDIR": work, **env},
            stdin=subprocess.DEVNULL, stdout=out, stderr=out, preexec_fn=start_afresh)
        deadline, trouble = time.monotonic() + timeout, []
        try:
            while os.waitpid(-1, os.WNOHANG)[0] != process.pid:  # reaps orphans too, as init would
                if time.monotonic() > deadline:
                    trouble.append(f"TIMEOUT: stopped after {timeout:g} s")
                    break
                time.sleep(0.03)
        finally:
            end_descendants()
            process.poll()
        for detail in suite.detailed_logs:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(Path(work, detail), log.with_suffix(f".{detail}"))
    passed, failed = suite.results(log.read_text(errors="replace").splitlines())
    return passed, failed + trouble


def compare(expected, passed, failed):
    """Return (cases passed, cases failed, lines to show) against a count, names or no baseline."""
    if expected is None:
        failed = failed or ([] if passed else ["no case passed"])
        return len(passed), len(failed), failed
    if expected[0].isdigit():
        count, peer_fails = map(int, expected)
        missing = min(count, max(0, count - len(passed), len(failed) - peer_fails))
        notes = [f"(the peer fails {peer_fails} here too)"] * bool(peer_fails)
        notes += [f"({count - len(passed)} fewer passes than the peer)"] * (len(passed) < count)
        return count - missing, missing, notes + failed if missing else []
    missing = [f"not passed: {name}" for name in expected if name not in passed]
    timeouts = [line for line in failed if line.startswith("TIMEOUT")]
    return len(expected) - len(missing), len(missing), missing and missing + timeouts


def rows(path):
    lines = (line.partition("#")[0].split() for line in path.read_text().splitlines())
    return {words[0]: words[1:] for words in lines if words}


def main(suite):
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("server", metavar="SERVER", help="the executable under test")
    parser.add_argument("tests", metavar="TEST", nargs="*",
                        help="part of a name in the list, or the full name of any other test")
    parser.add_argument("--list", metavar="FILE", type=Path, default=HERE / f"{suite.name}.list",
                        help="the tests to run; their baseline is FILE with the suffix .baseline")
    parser.add_argument("--timeout", metavar="SECONDS", type=float,
                        help=f"for each test file (default {suite.timeout}, and 600 with --whole)")
    parser.add_argument("--record", metavar="FILE", type=Path,
                        help="run everything twice and write what passed both times as a baseline")
    parser.add_argument("--whole", metavar="DIRECTORY", type=Path,
                        help="run the whole suite, or its files that match a TEST, except those with a result there")
    parser.add_argument("--again", action="store_true", help="with --whole: also run files that have a result")
    parser.add_argument("--jobs", metavar="N", type=int, default=os.cpu_count(),
                        help="with --whole: files at a time (default %(default)s), and more while processors idle; 0 only reports")
    args = parser.parse_intermixed_args()
    sys.stdout.reconfigure(line_buffering=True)
    server = os.path.abspath(shutil.which(args.server) or parser.error(f"cannot run {args.server}"))
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    tree = sources(suite)
    if args.whole:
        import whole
        whole.main(suite, tree, server, args)

    tests = list(rows(args.list))
    if args.tests:
        tests = list(dict.fromkeys(
            test for part in args.tests for test in [t for t in tests if part in t] or [part]))
    if not tests:
        parser.error(f"{args.list} names no test")
    baseline_file = args.list.with_suffix(".baseline")
    baseline = rows(baseline_file) if baseline_file.exists() and not args.record else {}
    timeout = args.timeout or suite.timeout

    isolate()
    logs = Path(tempfile.mkdtemp(prefix=f"{suite.name}-suite-logs-"))
    try:
        refusal = suite.probe(server)
    finally:
        end_descendants()
    print(f"no test can run: {refusal}" if refusal else f"logs (kept if anything fails): {logs}")

    total_passed = total_failed = 0
    recorded = []
    for test in tests:
        start = time.monotonic()
        passed, failed = ([], []) if refusal else run_test(suite, tree, server, test, logs, timeout)
        if args.record and passed:
            again = run_test(suite, tree, server, test, logs, timeout)
            if entry := suite.baseline_entry((passed, failed), again):
                recorded.append(" ".join([test, *entry]) + "\n")
                baseline[test] = entry
            else:
                failed = ["not recorded: the two runs differ or timed out", *failed, *again[1]]
        good, bad, lines = compare(baseline.get(test), passed, failed)
        total_passed += good
        total_failed += bad
        print(f"{'FAIL' if bad else 'ok  '} {test} {good}/{good + bad} {time.monotonic() - start:.1f}s")
        for line in [] if refusal else lines[:25] + ["... (more in the log)"] * (len(lines) > 25):
            print("      ", line)
    if refusal or not total_failed:
        shutil.rmtree(logs)
    if args.record:
        args.record.write_text("".join(recorded))
    print(f"{total_passed} passed, {total_failed} failed")
    sys.exit(1 if total_failed else 0)

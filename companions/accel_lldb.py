"""accel-server's companion for lldb 22 and later: `command script import accel_lldb.py`. See docs/companions.md.

It only passes things on: the server does the work.
"""

import contextlib
import json
import re

import lldb

FREE_RESUMES = ["process launch", "process continue"]
STEPS = ["thread " + name for name in "step-in step-over step-out step-inst step-inst-over until continue".split()]
EDITS = ["breakpoint " + name for name in "set modify enable delete read".split()]
EDITS += ["breakpoint " + name for name in ("command add", "command delete", "command list", "name add", "name configure")]
WATCHER = "accel_server_module_watcher"


class Refusal(Exception):
    pass


def run(target, command):
    result = lldb.SBCommandReturnObject()
    context = lldb.SBExecutionContext(target.GetProcess() or target)
    target.GetDebugger().GetCommandInterpreter().HandleCommand(command, context, result)
    return result


def monitor(target, command):
    result = run(target, "process plugin packet monitor " + command)
    output, _, response = re.sub(r"  packet: qRcmd,\w*\n", "", result.GetOutput() or "").rpartition("response: ")
    if response.strip() != "OK":
        raise Refusal(output.strip() or "No program is running under accel-server.")
    return output


def as_json(value):
    # lldb would evaluate what stands between backticks.
    return json.dumps(value).replace("`", "\\u0060")


def ask(context, **request):
    target, thread, frame = context.GetTarget(), context.GetThread(), context.GetFrame()
    if frame.IsValid():
        request.update(thread=thread.GetThreadID(), callers=thread.GetNumFrames() - frame.GetFrameID() - 1)
    reply = json.loads(monitor(target, "json " + as_json(request)))
    while "progress" in reply:
        print("Looked at {done} of {total} lanes".format(**reply["progress"]), flush=True)
        if target.GetDebugger().InterruptRequested():
            raise Refusal("Interrupted.")
        reply = json.loads(monitor(target, "more"))
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply["answer"]


def note_leader(target):
    """No packet says which thread a `finish` or an `until` is for."""
    with contextlib.suppress(Refusal):
        monitor(target, "json " + as_json({"ask": "lead", "thread": target.GetProcess().GetSelectedThread().GetThreadID()}))


def is_special(point):
    """For a breakpoint or one of its locations. Only the description tells of a script's callback."""
    text = lldb.SBStream()
    point.GetDescription(text, False if isinstance(point, lldb.SBBreakpoint) else lldb.eDescriptionLevelFull)
    has_commands = point.GetCommandLineCommands(lldb.SBStringList()) or "commands" in text.GetData()
    has_thread = point.GetThreadID() or point.GetThreadName() or point.GetThreadIndex() not in (0, lldb.UINT32_MAX)
    return has_commands or has_thread or point.GetIgnoreCount() or point.GetAutoContinue()


class Breakpoints:
    """What the server is told holds from a resume to the next stop that the user sees, and so is never out of date."""

    all = []

    @classmethod
    def of(cls, target):
        known = next((each for each in cls.all if each.target == target), None)
        return known or cls(target)

    def __init__(self, target):
        self.target = target
        self.resume = None
        self.has_told = False
        self.lifted = []
        # The ids of those that have had a count, and of a debug adapter's log points, whose callback Python cannot see.
        self.counted, self.log_points = set(), []
        self.all.append(self)
        run(target, f"target stop-hook add --at-initial-stop false -P {__name__}.StopHook")

    def before_resume(self, is_free, has_plain=True):
        MemoryCache.restore(self.target)
        self.restore()
        self.resume = "free" if is_free else "step"
        listed = list(self.target.breakpoint_iter())
        self.counted.update(each.GetID() for each in listed if each.GetIgnoreCount())
        if any(each.IsEnabled() and each.GetCondition() for each in listed) and not self.is_watching():
            self.watch_modules()
        self.tell(lambda breakpoint: has_plain and breakpoint.GetID() not in [*self.counted, *self.log_points])

    def is_watching(self):
        """Breakpoints are resolved in order, so only the last one finds all others resolved."""
        return self.target.GetBreakpointAtIndex(self.target.GetNumBreakpoints() - 1).MatchesName(WATCHER)

    def watch_modules(self):
        resume, self.resume = self.resume, None
        self.remove_watcher()
        name = lldb.SBBreakpointName(self.target, WATCHER)
        name.SetAllowList(False)
        name.SetAllowDelete(False)
        files = lldb.SBFileSpecList()
        watcher = self.target.BreakpointCreateFromScript(f"{__name__}.ModuleWatcher", lldb.SBStructuredData(), files, files)
        watcher.AddName(WATCHER)
        self.resume = resume

    def remove_watcher(self):
        for old in [each for each in self.target.breakpoint_iter() if each.MatchesName(WATCHER)]:
            self.target.BreakpointDelete(old.GetID())

    def before_edit(self):
        """A command that names no breakpoint would take the watcher, as the one that was made last."""
        self.forget()
        self.remove_watcher()

    def module_loaded(self):
        if self.resume and self.is_watching():
            self.tell(lambda _: False)

    def forget(self):
        self.resume = None
        self.restore()
        self.send([])

    def tell(self, may_be_plain):
        self.restore()
        locations = [
            (breakpoint, location, hex(location.GetLoadAddress()))
            for breakpoint in self.target.breakpoint_iter()
            for location in breakpoint
            if location.IsEnabled() and location.IsResolved()
        ]
        table = [
            {
                "addresses": [address],
                "condition": location.GetCondition(),
                "plain": may_be_plain(breakpoint) and not (location.GetCondition() or is_special(breakpoint) or is_special(location)),
                # A step may end on a breakpoint in a lane that the server has not tested.
                "decides": self.resume == "free",
            }
            for breakpoint, location, address in locations
        ]
        decided = self.send(table if any(each["condition"] or each["plain"] for each in table) else [])
        for breakpoint in self.target.breakpoint_iter():
            kept = [location for location in breakpoint if hex(location.GetLoadAddress()) not in decided]
            if len(kept) < breakpoint.GetNumLocations() and breakpoint.GetCondition():
                self.lift_condition(breakpoint, kept)

    def lift_condition(self, breakpoint, kept):
        """lldb cannot convert a float or call a function on a device thread. It still tests the locations in `kept`."""
        condition = breakpoint.GetCondition()
        heirs = [location for location in kept if location.GetCondition() == condition]
        self.lifted.append((breakpoint, condition, heirs))
        for location in heirs:
            location.SetCondition(condition)
        breakpoint.SetCondition(None)

    def restore(self):
        for breakpoint, condition, heirs in self.lifted:
            breakpoint.SetCondition(breakpoint.GetCondition() or condition)
            for location in heirs:
                location.SetCondition(None)
        self.lifted = []

    def send(self, table):
        """Returns the addresses whose conditions the server decides."""
        if not table and not self.has_told:
            return []
        try:
            self.has_told = True
            decided = json.loads(monitor(self.target, "breakpoints " + as_json({"list": table})))
            self.has_told = bool(table)
            return decided
        except Refusal:
            return []


class ModuleWatcher:
    """A breakpoint that never resolves. Nothing else is called for a new module before the program goes on."""

    def __init__(self, breakpoint, *_):
        self.target = breakpoint.GetTarget()

    def __callback__(self, _):
        Breakpoints.of(self.target).module_loaded()

    def __get_depth__(self):
        return lldb.eSearchDepthModule


class MemoryCache:
    """An expression takes the bytes that a line of lldb's cache lacks, past the end of a space, for zeros."""

    SETTING = "target.process.disable-memory-cache"
    is_suspended = False

    @classmethod
    def suspend(cls, target):
        has_lanes = any(") thread(" in (thread.GetName() or "") for thread in target.GetProcess())
        if has_lanes and "= false" in run(target, f"settings show {cls.SETTING}").GetOutput():
            cls.is_suspended = run(target, f"settings set {cls.SETTING} true").Succeeded()

    @classmethod
    def restore(cls, target):
        if cls.is_suspended:
            run(target, f"settings set {cls.SETTING} false")
        cls.is_suspended = False


class StopHook:
    def __init__(self, target, extra_args, internal_dict):
        self.target = target

    def handle_stop(self, context, stream):
        Breakpoints.of(self.target).forget()
        return True


def command(body):
    def invoke(debugger, argument, context, result, internal_dict):
        try:
            result.Print(body(context, argument) or "")
        except Refusal as refusal:
            result.SetError(str(refusal))

    invoke.__doc__ = body.__doc__
    return invoke


@command
def monitor_command(context, argument):
    """Run one of accel-server's commands. `monitor help` lists them."""
    return monitor(context.GetTarget(), argument or "help")


@command
def lane_command(context, argument):
    """Show the current lane, or go to another. Nothing in the program moves.
    Syntax: lane [NUMBER | [device N] [block X[,Y[,Z]]] [thread X[,Y[,Z]]]]"""
    answer = ask(context, ask="focus", text=argument)
    if not argument.strip():
        return answer
    # Its result is kept from lldb, which would end a script at this stop as at a crash.
    resumed = run(context.GetTarget(), "process continue")
    if not resumed.Succeeded():
        raise Refusal(resumed.GetError())
    return re.sub(r"Process \d+ resuming\n", "", resumed.GetOutput())


@command
def lanes_command(context, argument):
    """Show an expression in each lane of the wave, of its block, or of all blocks; or the lanes where it holds.
    Syntax: lanes EXPR [block | all], lanes if EXPR"""
    return ask(context, ask="lanes", text=argument)


@command
def resuming_command(context, argument):
    """For debug adapters, which resume without a command. Syntax: accel-resuming free|step|stopped [NOT-PLAIN-ID...]"""
    kind, *log_points = argument.split()
    breakpoints = Breakpoints.of(context.GetTarget())
    breakpoints.log_points = list(map(int, log_points))
    if kind == "stopped":
        breakpoints.forget()
    else:
        breakpoints.before_resume(kind == "free")


@command
def evaluating_command(context, _):
    """For debug adapters, which evaluate without a command."""
    MemoryCache.suspend(context.GetTarget())


def __lldb_init_module(debugger, _):
    interpreter = debugger.GetCommandInterpreter()
    for name in ("monitor", "lane", "lanes", "accel-resuming", "accel-evaluating"):
        function = f"{__name__}.{name.removeprefix('accel-')}_command"
        debugger.HandleCommand(f"command script add --overwrite -s current -f {function} {name}")

    def before(name, action):
        def callback(*words):
            if debugger.GetSelectedTarget().IsValid():
                action(Breakpoints.of(debugger.GetSelectedTarget()), words)
            return False

        interpreter.SetCommandOverrideCallback(name, callback)

    def before_step(breakpoints, words):
        breakpoints.before_resume(False)
        if words[1] in ("step-out", "until"):
            note_leader(breakpoints.target)

    for name in FREE_RESUMES:
        # `continue -i N` gives the breakpoint a count.
        before(name, lambda breakpoints, words: breakpoints.before_resume(True, has_plain=len(words) == 2))
    for name in STEPS:
        before(name, before_step)
    for name in ("expression", "dwim-print"):
        before(name, lambda breakpoints, _: MemoryCache.suspend(breakpoints.target))
    for name in ("breakpoint list", "breakpoint write"):
        # No hook runs when the program exits.
        before(name, lambda breakpoints, _: breakpoints.forget())
    for name in EDITS:
        before(name, lambda breakpoints, _: breakpoints.before_edit())

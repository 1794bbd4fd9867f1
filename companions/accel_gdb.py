"""accel-server's companion for gdb 13 and later: `source accel_gdb.py`. See docs/companions.md.

It only passes things on: the server does the work.
"""

import json
import math
import re

import gdb
import gdb.disassembler

FILLER = b"\x06"
INSTRUCTIONS_AT_ONCE = 64


class Server:
    """Packets are sent directly, since `gdb.execute` would also run the commands of a breakpoint that has been hit."""

    known = {}

    @classmethod
    def of(cls, connection):
        if not isinstance(connection, gdb.RemoteTargetConnection):
            return None
        if connection.num not in cls.known:
            # Other servers, and this one without plugins, give the empty reply.
            is_ours = (connection.send_packet("jAddressSpacesInfo") or b"").startswith(b"[")
            cls.known[connection.num] = cls(connection) if is_ours else None
        return cls.known[connection.num]

    @classmethod
    def current(cls):
        return cls.of(gdb.selected_inferior().connection)

    def __init__(self, connection):
        self.connection = connection
        self.told = []

    def monitor(self, command):
        reply = self.connection.send_packet("qRcmd," + command.encode().hex())
        return json.loads(bytes.fromhex(reply.decode()))

    def ask(self, **request):
        reply = self.monitor("json " + json.dumps(request))
        while "progress" in reply:
            print("Looked at {done} of {total} lanes".format(**reply["progress"]), flush=True)
            reply = self.monitor("more")
        if "error" in reply:
            raise gdb.GdbError(reply["error"])
        return reply["answer"]


def ask_about_selection(**request):
    server, thread = Server.current(), gdb.selected_thread()
    if not server or not thread:
        raise gdb.GdbError("No program is running under accel-server.")
    callers, frame = 0, gdb.selected_frame().older()
    while frame:
        callers, frame = callers + 1, frame.older()
    return server.ask(thread=thread.ptid[1], callers=callers, **request)


class Breakpoints:
    """Keeps the server's table equal to gdb's. gdb still tests a condition in each lane that the server lets through."""

    def __init__(self):
        self.described = {}
        # One that has had an ignore count goes on seeing every lane.
        self.counting = set()
        self.has_dprintf = False
        self.is_stale = False
        for breakpoint in gdb.breakpoints():
            self.changed(breakpoint)
        gdb.events.breakpoint_created.connect(self.changed)
        gdb.events.breakpoint_modified.connect(self.changed)
        gdb.events.breakpoint_deleted.connect(self.deleted)
        gdb.events.stop.connect(self.stopped)
        gdb.events.new_objfile.connect(self.loaded)
        gdb.events.before_prompt.connect(lambda: self.has_dprintf and self.look_for_dprintf())

    def describe(self, breakpoint):
        if breakpoint.type not in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT) or not breakpoint.enabled:
            return None
        if breakpoint.ignore_count:
            self.counting.add(breakpoint.number)
        # gdb calls a `stop` method before it looks at the condition.
        is_scripted = hasattr(breakpoint, "stop")
        is_special = is_scripted or breakpoint.commands or breakpoint.thread or breakpoint.number in self.counting
        condition = breakpoint.condition if not is_scripted and gdb.parameter("input-radix") == 10 else None
        addresses = [location.address for location in breakpoint.locations if location.enabled]
        return addresses, condition, not is_special and not breakpoint.condition

    def changed(self, breakpoint):
        description = self.describe(breakpoint)
        # Each hit counts as a change.
        if self.described.get(breakpoint.number) != description:
            self.described[breakpoint.number] = description
            self.tell()
        elif self.is_stale:
            self.tell()

    def deleted(self, breakpoint):
        self.described.pop(breakpoint.number, None)
        self.tell()

    def stopped(self, _):
        if self.is_stale:
            self.tell()

    def loaded(self, _):
        """The server forgets what it was told of a module, and the next one may have the same addresses."""
        self.is_stale = True

    def look_for_dprintf(self):
        """Python does not see these, and one may share its address with a breakpoint that has a condition."""
        self.has_dprintf = bool(re.search(r"^\d+\s+dprintf", gdb.execute("info breakpoints", to_string=True), re.M))
        self.tell()

    def tell(self):
        table = [
            {"addresses": [hex(address) for address in addresses], "condition": condition, "plain": is_plain}
            for addresses, condition, is_plain in filter(None, self.described.values())
            if not self.has_dprintf
        ]
        is_resending, self.is_stale = self.is_stale, not gdb.connections()
        for connection in gdb.connections():
            try:
                server = Server.of(connection)
                if server and (is_resending or table != server.told):
                    server.monitor("breakpoints " + json.dumps({"list": table}))
                    server.told = table
            except gdb.error:
                # In all-stop mode no packet can be sent while the program runs, so this waits for the stop.
                self.is_stale = True


class NoteDprintf(gdb.Command):
    """Tell accel-server's companion that a dprintf has been set."""

    def invoke(self, *_):
        accel_breakpoints.look_for_dprintf()


class Lane(gdb.Command):
    """Show the current lane, or go to another.
    Usage: lane [NUMBER | [device N] [block X[,Y[,Z]]] [thread X[,Y[,Z]]]]
    A number alone is a lane of the current wave. Nothing in the program moves."""

    def invoke(self, argument, _):
        self.dont_repeat()
        answer = ask_about_selection(ask="focus", text=argument)
        if argument.strip():
            gdb.execute("continue")
        else:
            print(answer, end="")


class Lanes(gdb.Command):
    """Show an expression in many lanes.
    Usage: lanes EXPR [block | all]     in each lane of the wave, of its block, or of all blocks
           lanes if EXPR                the resident lanes where it holds"""

    def invoke(self, argument, _):
        print(ask_about_selection(ask="lanes", text=argument), end="")


class InfoRegisters(gdb.Command):
    """List of integer registers and their contents, for the selected stack frame.
    Usage: info registers [REGISTER | GROUP]...
    The group "gpu" has the registers of the selected lane."""

    def invoke(self, argument, _):
        # On x86-64 gdb ignores the groups that a server names. `all-registers` differs only without an argument.
        try:
            if argument.strip() == "gpu":
                self.show_lane()
            else:
                gdb.execute("info all-registers " + (argument or "general"))
        except gdb.error as error:
            raise gdb.GdbError(str(error))

    def complete(self, _, word):
        architecture = gdb.selected_inferior().architecture()
        names = [each.name for each in (*architecture.registers(), *architecture.register_groups())]
        return [name for name in (*names, "gpu") if name.startswith(word or "")]

    def show_lane(self):
        frame = gdb.selected_frame()
        if frame.read_register("sp") != gdb.newest_frame().read_register("sp"):
            raise gdb.GdbError("A lane's registers are those of its innermost frame. Select that.")
        names = [each.name for each in frame.architecture().registers() if re.match("gpu_|lane$", each.name)]
        lines = gdb.execute("info all-registers " + " ".join(names), to_string=True).splitlines() if names else []
        known = [line for line in lines if "<unavailable>" not in line]
        if known:
            print("\n".join(known))
        else:
            gdb.execute("monitor registers")


class DeviceDisassembler(gdb.disassembler.Disassembler):
    def __init__(self):
        super().__init__("accel-server")
        self.known = {}
        gdb.events.new_objfile.connect(lambda _: self.known.clear())

    def __call__(self, info):
        if info.address not in self.known and bytes(info.read_memory(1)) == FILLER:
            self.fetch(info.address)
        end, text = self.known.get(info.address, (None, None))
        return end and gdb.disassembler.DisassemblerResult(end - info.address, text)

    def fetch(self, address):
        try:
            server = Server.current()
            found = server.ask(ask="instructions", address=hex(address), count=INSTRUCTIONS_AT_ONCE) if server else []
        except gdb.GdbError as error:
            self.known[address] = (address + 1, f"<{error}>")
            return
        except gdb.error:
            return
        for instruction in found:
            start = int(instruction["address"], 16)
            # A thread may be shown one byte into its instruction.
            for at in (start, start + 1):
                self.known[at] = (start + len(instruction["bytes"]) // 2, instruction["text"])


class FloatFunction(gdb.Function):
    """One of C's functions, which a device thread cannot call. gdb must be able to test what the server does."""

    def __init__(self, name, body):
        super().__init__("_accel_" + name)
        self.name, self.body = name, body

    def invoke(self, value):
        return self.body(float(value.cast(gdb.lookup_type("double"))))


def define_macros(objfile):
    """Only for a program with device code, since they also stand for the host's functions of these names."""
    if re.search(r"device-runtime$|\.preview$|^<in-memory", objfile.filename):
        while UNDEFINED_MACROS:
            function = UNDEFINED_MACROS.pop()
            gdb.execute(f"macro define {function.name}(x) $_accel_{function.name}(x)")


# gdb runs every script in one namespace, and this one may be sourced twice.
if "accel_breakpoints" not in globals():
    UNDEFINED_MACROS = [FloatFunction(each.__name__, each) for each in (math.isnan, math.isinf, math.isfinite, math.fabs)]
    UNDEFINED_MACROS.append(FloatFunction("fabsf", lambda x: gdb.Value(abs(x)).cast(gdb.lookup_type("float"))))
    gdb.events.new_objfile.connect(lambda event: define_macros(event.new_objfile))
    accel_breakpoints = Breakpoints()
    accel_breakpoints.look_for_dprintf()
    Lane("lane", gdb.COMMAND_RUNNING)
    Lanes("lanes", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
    InfoRegisters("info registers", gdb.COMMAND_STATUS)
    NoteDprintf("accel-note-dprintf", gdb.COMMAND_OBSCURE)
    gdb.disassembler.register_disassembler(DeviceDisassembler(), "i386:x86-64")
    gdb.execute("define hookpost-dprintf\naccel-note-dprintf\nend")
    for objfile in gdb.objfiles():
        define_macros(objfile)

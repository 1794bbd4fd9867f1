"""Helpers for an lldb that has a host target and a device target."""

import time

import lldb

POLL_SECONDS = 0.005
SETTLED = (lldb.eStateStopped, lldb.eStateExited)
LISTENER = lldb.SBListener("both")


def start_all(debugger):
    """Resumes the device, if it is a target of its own, and then the host."""
    debugger.SetAsync(True)
    for target in reversed(list(debugger)):
        process = target.GetProcess()
        process.GetBroadcaster().AddListener(LISTENER, lldb.SBProcess.eBroadcastBitStateChanged)
        process.Continue()


def wait_for_all(debugger):
    """Waits until nothing runs, and selects the last target."""
    running = {target.GetProcess().GetUniqueID() for target in debugger}
    event = lldb.SBEvent()
    while running:
        # A process's state changes when the debugger's own listener takes the event. lldb's own thread may take it
        # first, and WaitForEvent would then sit out a whole second.
        if not debugger.GetListener().GetNextEvent(event):
            time.sleep(POLL_SECONDS)
        while LISTENER.GetNextEvent(event):
            if lldb.SBProcess.GetStateFromEvent(event) in SETTLED and not lldb.SBProcess.GetRestartedFromEvent(event):
                running.discard(lldb.SBProcess.GetProcessFromEvent(event).GetUniqueID())
    for target in debugger:
        target.GetProcess().GetBroadcaster().RemoveListener(LISTENER)
    debugger.SetAsync(False)
    debugger.SetSelectedTarget(list(debugger)[-1])


def interrupt(debugger):
    list(debugger)[-1].GetProcess().SendAsyncInterrupt()
    wait_for_all(debugger)


def continue_both(debugger):
    start_all(debugger)
    wait_for_all(debugger)
    host, device = (target.GetProcess() for target in debugger)
    states = [lldb.SBDebugger.StateAsCString(process.GetState()) for process in (host, device)]
    place = device.GetSelectedThread().GetFrameAtIndex(0).GetFunctionName()
    return f"host {states[0]}, device {states[1]}" + (f" in {place}" if place else "")


def read_in_each_thread(debugger, space, variable):
    """The first int of a variable, read by its address in a named space."""
    process = debugger.GetTargetAtIndex(1).GetProcess()
    error = lldb.SBError()
    space_id = process.GetAddressSpaceID(space, error)
    results = []
    for thread in process:
        offset = thread.GetFrameAtIndex(0).FindVariable(variable).GetLoadAddress() & 0xFFFFFFFF
        data = process.ReadMemory(lldb.SBProcessAddress(offset, space_id, thread), 4, error)
        results.append(f"{offset:#x}: {int.from_bytes(data, 'little')}" if error.Success() else str(error))
    return results

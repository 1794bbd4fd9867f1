"""Helpers for an lldb that has a host target and a device target."""

import lldb

SETTLED = (lldb.eStateStopped, lldb.eStateExited)


def continue_both(debugger):
    """Resumes the device and then the host, and waits until neither runs."""
    host, device = (debugger.GetTargetAtIndex(i).GetProcess() for i in (0, 1))
    listener = lldb.SBListener("both")
    debugger.SetAsync(True)
    for process in (device, host):
        process.GetBroadcaster().AddListener(listener, lldb.SBProcess.eBroadcastBitStateChanged)
        process.Continue()
    running = {host.GetUniqueID(), device.GetUniqueID()}
    event = lldb.SBEvent()
    while running:
        # A process's state changes when the debugger's own listener takes the event.
        debugger.GetListener().WaitForEvent(1, event)
        while listener.GetNextEvent(event):
            if lldb.SBProcess.GetStateFromEvent(event) in SETTLED and not lldb.SBProcess.GetRestartedFromEvent(event):
                running.discard(lldb.SBProcess.GetProcessFromEvent(event).GetUniqueID())
    debugger.SetAsync(False)
    debugger.SetSelectedTarget(device.GetTarget())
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

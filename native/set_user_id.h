// The kernel gives a set-user-ID program no privileges while an ordinary user traces it.
#pragma once
#include <sys/types.h>

// For a process that is stopped after an exec. Returns whether it lacks privileges. It then executes the same again
// when it next runs, which should be untraced.
bool RepeatExecForPrivileges(pid_t pid);

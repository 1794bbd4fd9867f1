#pragma once
#include <signal.h>

// Those whose default action is a core dump. The others are how jobs are told to end.
constexpr int kFatalSignals[] = {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};

// Clients look for symbols only in a process that has an executable. This one stands in where a dump comes without.
void _start(void) { __builtin_trap(); }

/* Never loaded. gdb does not read the vDSO after an exec or a fork, so it is then told of this library instead, to find
 * the two names of its JIT interface. The server answers for their addresses. */
long __jit_debug_descriptor[3];

void __jit_debug_register_code(void) { __asm__ volatile("nop; nop; nop; nop"); }

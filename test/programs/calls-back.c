static volatile int calls;

__attribute__((noinline)) static void hidden(void (*function)(void)) {
  function();  // @hidden
  calls++;
}

void call_back(void (*function)(void)) {
  hidden(function);
  calls++;
}

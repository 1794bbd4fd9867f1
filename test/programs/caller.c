// Waits for input inside its library. Built with -DLIBRARY it is that, and with -DIMPOSTOR it has other names.
#include <stdio.h>

#ifdef IMPOSTOR
void impostor(void) {
  for (int i = 0; i < 9; i++) printf("%d %d %d %d %d %d\n", i, i, i, i, i, i);
}
#endif

#ifdef LIBRARY
int await_input(void) {
  puts("ready");
  fflush(stdout);
  return getchar();  // @library
}
#else
int await_input(void);

int main(void) {
  return await_input() != EOF;  // @program
}
#endif

long in_library(long i) {
  long result = 3 * i;
  return result + 1;
}

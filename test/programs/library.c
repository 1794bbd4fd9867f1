__thread int library_local = 40;
int library_value = 11;

int library_function(int value) {
  library_local += value;
  return library_local;  // @library
}

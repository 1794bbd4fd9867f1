// OpenCL's pointers to the LDS and to private memory have 32 bits.
struct params {
  global int* data;
};

kernel void narrow(global struct params* p) {
  local int tile[64];
  int id = __builtin_amdgcn_workitem_id_x(), other = 77;
  local int* mine = &tile[id];
  private int* own = &id;
  *mine = 100 + id;
  p->data[1 + id] = *own;  // @narrow
}

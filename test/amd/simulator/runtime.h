// What the simulated runtime offers beyond the mock's host interface.
#pragma once

#include <mockaccel.h>

/* `path` is the file that holds the image at `offset`, or NULL. */
ma_module* load_code(const void* image, size_t size, const char* path, size_t offset);
void* find_symbol(const ma_module* module, const char* name);
/* As on a real queue the grid counts work-items, so the groups at its edges may be smaller. */
int dispatch(ma_module* module, const char* kernel, ma_dim3 items, ma_dim3 block, const void* arguments);

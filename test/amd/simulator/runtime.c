// The program's side of the simulated GPU: what a debugger sees of the ROCm runtime, behind the mock's host interface.
#include "runtime.h"

#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "driver_call.h"

enum { ENABLE_RUNTIME = 1, CREATE_QUEUE, LOAD_CODE, RING_DOORBELL, WAIT_FOR_IDLE };
enum { PACKETS = 64, SAVE_AREA_SIZE = 2 << 20, SCRATCH_SIZE = 2 << 20, WRITE_INDEX = 7, KERNEL_DISPATCH = 2 };

struct packet {
  uint16_t header, dimensions, group[3], unused;
  uint32_t grid[3], private_size, group_size;
  const void *descriptor, *arguments;
  uint64_t reserved, signal;
};

struct ma_module {
  struct link_map link;
  Elf64_Ehdr* file;
  size_t span;
};

static int kfd = -1;
static struct r_debug debug;
static struct {
  struct packet* ring;
  uint64_t *descriptor, *save_area, *scratch;
} queue;

// Memory that the GPU uses is mapped from its render node, which is how the real runtime picks it for a core file.
void* ma_alloc(size_t size) {
  int node = memfd_create("renderD128", MFD_CLOEXEC);
  void* memory = ftruncate(node, size) ? NULL : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, node, 0);
  close(node);
  return memory;
}

__attribute__((noinline)) static void code_objects_changed(void) { __asm__ volatile(""); }

static void announce(int state) {
  debug.r_state = state;
  code_objects_changed();
}

int hsa_init(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  kfd = driver_open();
  debug = (struct r_debug){.r_version = 10, .r_brk = (uintptr_t)code_objects_changed};
  queue.ring = ma_alloc(PACKETS * sizeof *queue.ring);
  queue.descriptor = ma_alloc(4096);
  queue.save_area = ma_alloc(SAVE_AREA_SIZE);
  queue.scratch = ma_alloc(SCRATCH_SIZE);
  return driver_call(kfd, ENABLE_RUNTIME, &debug) || driver_call(kfd, CREATE_QUEUE, &queue);
}

static void* part(const ma_module* module, uint64_t offset) { return (char*)module->file + offset; }

static void place_segments(ma_module* module) {
  const Elf64_Phdr* segments = part(module, module->file->e_phoff);
  for (int i = 0; i < module->file->e_phnum; i++) {
    size_t end = segments[i].p_vaddr + segments[i].p_memsz;
    if (end > module->span) module->span = end;
  }
  char* base = ma_alloc(module->span);
  for (const Elf64_Phdr* each = segments; each < segments + module->file->e_phnum; each++) {
    if (each->p_type == PT_LOAD) memcpy(base + each->p_vaddr, part(module, each->p_offset), each->p_filesz);
  }
  module->link.l_addr = (uintptr_t)base;

  const Elf64_Shdr* sections = part(module, module->file->e_shoff);
  for (const Elf64_Shdr* table = sections; table < sections + module->file->e_shnum; table++) {
    if (table->sh_type != SHT_RELA || !(table->sh_flags & SHF_ALLOC)) continue;
    const Elf64_Sym* symbols = part(module, sections[table->sh_link].sh_offset);
    const Elf64_Rela* entries = part(module, table->sh_offset);
    for (const Elf64_Rela* each = entries; each < entries + table->sh_size / sizeof *each; each++) {
      *(char**)(base + each->r_offset) = base + symbols[ELF64_R_SYM(each->r_info)].st_value + each->r_addend;
    }
  }
}

ma_module* load_code(const void* image, size_t size, const char* path, size_t offset) {
  if (kfd < 0 && hsa_init()) return NULL;
  ma_module* module = calloc(1, sizeof *module);
  module->file = memcpy(malloc(size), image, size);
  place_segments(module);
  driver_call(kfd, LOAD_CODE, (uint64_t[]){(uintptr_t)module->file, size});
  char** uri = &module->link.l_name;
  if ((path ? asprintf(uri, "file://%s#offset=%zu&size=%zu", path, offset, size)
            : asprintf(uri, "memory://%d#offset=%p&size=%zu", getpid(), module->file, size)) < 0)
    return NULL;
  announce(RT_ADD);
  module->link.l_next = debug.r_map;
  debug.r_map = &module->link;
  announce(RT_CONSISTENT);
  return module;
}

ma_module* ma_module_load_image(const void* image, size_t size) { return load_code(image, size, NULL, 0); }

ma_module* ma_module_load(const char* path) {
  static char image[1 << 20];
  FILE* file = fopen(path, "r");
  if (!file) return NULL;
  size_t size = fread(image, 1, sizeof image, file);
  fclose(file);
  return load_code(image, size, path, 0);
}

void ma_module_unload(ma_module* module) {
  announce(RT_DELETE);
  struct link_map** link = &debug.r_map;
  while (*link != &module->link) link = &(*link)->l_next;
  *link = module->link.l_next;
  announce(RT_CONSISTENT);
  munmap((void*)module->link.l_addr, module->span);
}

void* find_symbol(const ma_module* module, const char* name) {
  const Elf64_Shdr* sections = part(module, module->file->e_shoff);
  for (const Elf64_Shdr* table = sections; table < sections + module->file->e_shnum; table++) {
    if (table->sh_type != SHT_DYNSYM) continue;
    const Elf64_Sym* symbols = part(module, table->sh_offset);
    for (const Elf64_Sym* each = symbols; each < symbols + table->sh_size / sizeof *each; each++) {
      if (strcmp(part(module, sections[table->sh_link].sh_offset + each->st_name), name) == 0)
        return (void*)(module->link.l_addr + each->st_value);
    }
  }
  return NULL;
}

int dispatch(ma_module* module, const char* kernel, ma_dim3 items, ma_dim3 block, const void* arguments) {
  char name[256];
  snprintf(name, sizeof name, "%s.kd", kernel);
  const uint32_t* descriptor = module ? find_symbol(module, name) : NULL;
  if (!descriptor) return MA_FAILED;
  queue.ring[queue.descriptor[WRITE_INDEX] % PACKETS] = (struct packet){
      .header = KERNEL_DISPATCH,
      .dimensions = 3,
      .group = {block.x, block.y, block.z},
      .grid = {items.x, items.y, items.z},
      .group_size = descriptor[0],
      .private_size = descriptor[1],
      .descriptor = descriptor,
      .arguments = arguments,
  };
  queue.descriptor[WRITE_INDEX]++;
  return driver_call(kfd, RING_DOORBELL, NULL);
}

int ma_launch(ma_module* module, const char* kernel, ma_dim3 grid, ma_dim3 block, const void* params, size_t size) {
  ma_dim3 items = {grid.x * block.x, grid.y * block.y, grid.z * block.z};
  void** arguments = ma_alloc(2 * MA_MAX_PARAMS);
  arguments[0] = memcpy((char*)arguments + MA_MAX_PARAMS, params, size);
  return dispatch(module, kernel, items, block, arguments);
}

int ma_synchronize(void) { return driver_call(kfd, WAIT_FOR_IDLE, NULL); }

const char* ma_last_error(void) { return "the queue has failed"; }

add_executable(core-dump plugins/common/no_program.c)
target_link_options(core-dump PRIVATE -nostdlib -static -s)
add_addon(demangle plugins/common/demangle.cc)

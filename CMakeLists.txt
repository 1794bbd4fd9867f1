cmake_minimum_required(VERSION 3.20)
project(accel-server LANGUAGES C CXX)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/dist)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/dist)
add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE)

function(sanitize name)
  if(DEFINED ENV{SANITIZE})
    target_compile_options(${name} PRIVATE -fsanitize=address,undefined -g)
    target_link_options(${name} PRIVATE -fsanitize=address,undefined)
  endif()
endfunction()

function(add_addon name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".node" CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(${name} PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  sanitize(${name})
endfunction()

# Vendors' licences ask that binaries carry the comment which opens their header.
function(carry_notice name header)
  file(READ "${header}" text LIMIT 8192)
  string(FIND "${text}" "*/" end)
  string(SUBSTRING "${text}" 0 ${end} notice)
  file(WRITE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name}.NOTICE" "${notice}*/\n")
endfunction()

# For both tracers: the host addon and the sentry.
set(tracer_sources native/interrupted_wait.cc native/loader_hook.cc native/remainder.cc native/set_user_id.cc
                   native/stubs.cc native/thread_files.cc)

add_addon(host native/host_addon.cc native/tracing.cc native/waiting.cc native/spawn.cc native/system.cc
          native/peers.cc native/encoding.cc native/copying.cc ${tracer_sources})
file(GLOB plugin_builds CONFIGURE_DEPENDS plugins/*/addon.cmake)
foreach(build ${plugin_builds})
  include(${build})
endforeach()

file(GLOB sentry_sources CONFIGURE_DEPENDS native/sentry/*.cc)
add_executable(accel-server native/launcher.cc ${tracer_sources} ${sentry_sources})
# Loading the C++ library would double the time that it takes to start.
target_compile_options(accel-server PRIVATE -fno-exceptions)
target_link_options(accel-server PRIVATE -Wl,--as-needed)

add_executable(accel-guardian native/guardian.cc)
target_link_options(accel-guardian PRIVATE -Wl,--as-needed)

add_library(jit-hook MODULE native/jit_hook.c)
set_target_properties(jit-hook PROPERTIES PREFIX "")
target_link_options(jit-hook PRIVATE -nostdlib -Wl,-z,noseparate-code)

add_library(mockaccel SHARED mock-accelerator/runtime/host_runtime.c)
target_link_libraries(mockaccel PRIVATE ${CMAKE_DL_LIBS} pthread)
add_library(mockaccel-debug SHARED mock-accelerator/runtime/debug_library.c)

file(GLOB simulator_sources CONFIGURE_DEPENDS mock-accelerator/simulator/*.cc)
add_executable(mockaccel-device ${simulator_sources})
sanitize(mockaccel-device)
# Each float instruction rounds by itself, as it would on the device.
target_compile_options(mockaccel-device PRIVATE -ffp-contract=off)

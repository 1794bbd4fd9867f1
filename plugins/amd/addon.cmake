set(cache_home "$ENV{XDG_CACHE_HOME}")
if(NOT cache_home)
  set(cache_home "$ENV{HOME}/.cache")
endif()
set(fetched_dbgapi "${cache_home}/accel-server/amd-dbgapi")
# Fetching it later then configures the build again.
file(GLOB fetched_marker CONFIGURE_DEPENDS "${fetched_dbgapi}/complete")
find_path(AMD_DBGAPI_INCLUDE amd-dbgapi/amd-dbgapi.h
  HINTS "${fetched_dbgapi}/include" "$ENV{ROCM_PATH}/include" /opt/rocm/include)

set(dbgapi_minor "")
if(EXISTS "${AMD_DBGAPI_INCLUDE}/amd-dbgapi/amd-dbgapi.h")
  file(STRINGS "${AMD_DBGAPI_INCLUDE}/amd-dbgapi/amd-dbgapi.h" dbgapi_minor
    REGEX "define AMD_DBGAPI_VERSION_MINOR (7[7-9]|8[01])$")
endif()
if(dbgapi_minor)
  add_addon(amd plugins/amd/addon.cc)
  target_include_directories(amd SYSTEM PRIVATE ${AMD_DBGAPI_INCLUDE})
  carry_notice(amd "${AMD_DBGAPI_INCLUDE}/amd-dbgapi/amd-dbgapi.h")
else()
  message(STATUS "No amd-dbgapi.h of version 0.77 to 0.81 was found, so the AMD addon is not built")
endif()

// The JSON bodies of lldb's accelerator packets. lldb drops a whole reply, silently, if a required key is missing.
import type { JsonObject } from '../../protocol/json';
import type { Actions, DeviceLibrary, RequestedBreakpoint } from '../target/accelerators';
import { TRIPLE } from '../target/x86-64-layout';

function breakpointJson({ id, location, symbols }: RequestedBreakpoint): JsonObject {
  const where =
    'address' in location
      ? { by_address: { load_address: location.address } }
      : { by_name: { function_name: location.function, shlib: location.library } };
  return { ...where, identifier: id, symbol_names: symbols };
}

export function actionsJson({ plugin, id, breakpoints, connection }: Actions): JsonObject {
  return {
    breakpoints: breakpoints.map(breakpointJson),
    connect_info: connection && {
      connect_url: connection.url,
      exe_path: connection.executable,
      platform_name: 'host',
      synchronous: true,
      triple: TRIPLE,
    },
    identifier: id,
    plugin_name: plugin,
    session_name: connection?.sessionName ?? '',
  };
}

export function libraryJson({ name, loaded, image }: DeviceLibrary): JsonObject {
  return {
    load: loaded,
    loaded_sections: [],
    native_memory_address: image.address,
    native_memory_size: image.size,
    pathname: name,
  };
}

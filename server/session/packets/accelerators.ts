import { encodeJson, member, optionalMember } from '../../../protocol/json';
import { json, wire } from '../../../protocol/syntax';
import { actionsJson, libraryJson } from '../accelerator-json';
import { type Packet, packet } from '../packet';

export const acceleratorPackets: Packet[] = [
  packet({
    syntax: wire`jAcceleratorPluginInitialize`,
    summary:
      'Lists the plugins. In the separate view it hands the client their breakpoints, or a device to connect to.',
    needs: 'plugins',
    advertises: 'accelerator-plugins+',
    run: (_, __, plugins) => encodeJson(plugins.initialize().map(actionsJson)),
  }),
  packet({
    syntax: wire`jAcceleratorPluginBreakpointHit:${json}`,
    summary: 'Tells a plugin that one of those breakpoints was hit.',
    needs: 'plugins',
    run(_, [body], plugins) {
      const symbols = new Map<string, bigint>();
      for (const symbol of member(body, 'symbol_values', 'array')) {
        const value = optionalMember(symbol, 'value', 'bigint');
        if (value !== undefined) symbols.set(member(symbol, 'name', 'string'), value);
      }
      const id = Number(member(member(body, 'breakpoint', 'object'), 'identifier', 'bigint'));
      const { actions, resumeHost, disableBreakpoint } = plugins.breakpointHit(
        member(body, 'plugin_name', 'string'),
        id,
        symbols,
      );
      return encodeJson({
        actions: actions && actionsJson(actions),
        auto_resume_native: resumeHost,
        disable_bp: disableBreakpoint,
      });
    },
  }),
  packet({
    syntax: wire`jLLDBSettings`,
    summary:
      "Selects lldb's accelerator loader on a device connection. Only a client that asks is sent the newer stop forms.",
    needs: 'acceleratorLoader',
    advertises: 'lldb-settings+',
    run(_, __, loader) {
      const plugin = loader.adopt();
      return encodeJson({
        accelerator_plugin_name: plugin ?? '',
        dyld_plugin_name: plugin ? 'accelerator-gdb-remote' : '',
        send_dyld_packet_to_accelerator: true,
      });
    },
  }),
  packet({
    syntax: wire`jAcceleratorPluginGetDynamicLoaderLibraryInfo:${json}`,
    summary:
      "Lists the device's modules, or the changes since the last time. Their symbol files are read as host memory.",
    needs: 'acceleratorLoader',
    run(_, [body], loader) {
      const libraries = loader.libraries(member(body, 'plugin_name', 'string'), member(body, 'full', 'boolean'));
      return encodeJson({ library_infos: libraries.map(libraryJson) });
    },
  }),
  packet({
    syntax: wire`jAddressSpacesInfo`,
    summary: 'Lists the address spaces that `m`, `x` and `M` may name.',
    needs: 'addressSpaces',
    advertises: 'address-spaces+;address-space-writes+',
    run: (_, __, spaces) =>
      encodeJson(
        spaces.list().map(({ id, name, needsThread }) => ({ is_thread_specific: needsThread, name, space_id: id })),
      ),
  }),
];

tools_literal = custom_target(input: 'tools.json', output: 'tools.json.inc', kwargs: as_c_string)

mcp_sources = requester_sources + [tools_literal] + files(
  'binding.c', 'changed_files.c', 'commands.c', 'download.c', 'file_ref.c', 'files.c', 'jsonrpc.c',
  'jsonrpc_input.c', 'listings.c', 'main.c', 'sandboxes.c', 'tool_call.c', 'tool_registry.c',
  'tool_result.c',
)

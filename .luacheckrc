-- Redis embeds Lua 5.1 and these libraries. The bundler provides require.
std = 'lua51'
read_globals = { 'bit', 'cmsgpack', 'redis', 'struct' }
max_line_length = 100

# shellcheck shell=bash
# Packages: lua5.4
echo 'return function(n) for i = 1, n do coroutine.yield(i * i) end end' >squares.lua
lua - <<'END'
local file, next_square = io.tmpfile(), coroutine.wrap((require "squares"))
for _ = 1, 4 do file:write(next_square(4), " ") end
file:seek("set")
print(file:read("a"))
END

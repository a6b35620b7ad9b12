-- Laravel's counters: a count, and the end of the window that its first hit opened. Laravel reads and
-- clears one by its key alone, so unlike a limit's usage it has no period in its name.
--   KEYS  One counter each.
--   ARGV  Four for each key: the hits to add, or "clear"; a new window's length; the count at which
--         the whole call is refused, or -1; and the name that stored format 1 had for it, or "".
-- It gives 1 if the hits were added and 0 if not, and then each count and the time left of its window.
local runs_when_full = false
--#include guard.lua
--#include prelude.lua

-- Format 1 had a fixed window, under the same hash tag. It is taken over once.
local function carried_over(name, length)
	local state = name ~= "" and redis.pcall("MGET", name)[1]
	if state and #state == STATE_BYTES then
		local start, count, _, fourth = unpack_struct(STATE, state)
		if fourth < FORMAT_2_FLAG and start + length > now then
			return { count = count, ends = start + length, former_name = name }
		end
	end
end

read_clock(0)
local counters, has_room = {}, true
for key, name in ipairs(KEYS) do
	local ends, count = match(call("MGET", name)[1] or "", "^(%d+) (%-?%d+)$")
	local length, most = tonumber(ARGV[4 * key - 2]), tonumber(ARGV[4 * key - 1])
	counters[key] = ends and tonumber(ends) > now and { count = tonumber(count), ends = tonumber(ends) }
		or carried_over(ARGV[4 * key], length)
		or { count = 0, ends = now }
	has_room = has_room and (most < 0 or counters[key].count < most)
end

local reply = { has_room and 1 or 0 }
for key, counter in ipairs(counters) do
	local hits = has_room and tonumber(ARGV[4 * key - 3]) or 0
	if counter.ends == now and hits ~= 0 then
		counter.ends = now + ARGV[4 * key - 2]
	end
	counter.count = counter.count + hits
	if ARGV[4 * key - 3] == "clear" then
		call("DEL", KEYS[key])
	elseif counter.ends > now and (hits ~= 0 or counter.former_name) then
		call("PSETEX", KEYS[key], lifetime(counter.ends), format("%d %d", counter.ends, counter.count))
	end
	if counter.former_name then
		call("DEL", counter.former_name)
	end
	reply[2 * key], reply[2 * key + 1] = counter.count, counter.ends - now
end
return reply

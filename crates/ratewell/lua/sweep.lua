-- Removes kept keys that have ended, and looks for any that Redis has evicted. It runs even when
-- Redis is out of memory, since that is when it is needed most.
--   KEYS     Indexes of kept keys.
--   ARGV[1]  The number of key shards.
-- It gives 1 if more keys may have ended, 1 if an index is full, and how many keys it found lost.
local runs_when_full = true
--#include guard.lua
--#include prelude.lua
--#include kept_keys.lua
local MOST_REMOVED = 256

-- Says whether a key that has not ended is missing. One is picked by the clock.
local function find_lost_key(head, size)
	local index, rank = head .. INDEX, format("%d", now % size)
	local member, ends = unpack(call("ZRANGE", index, rank, rank, "WITHSCORES"))
	local is_lost = tonumber(ends) > now
		and run_unless_moving("MGET", head, index)
		and read_state(head .. member) == EMPTY
	return is_lost and call("ZREM", index, member) == 1
end

read_clock(0)
key_shards = tonumber(ARGV[1])
local removed, lost, is_index_full = 0, 0, false
for _, index in ipairs(KEYS) do
	local head = split_name(index)
	removed = removed + remove_ended(head, MOST_REMOVED - removed)
	if removed == MOST_REMOVED then
		break
	end
	local size = redis.pcall("ZCARD", index)
	if type(size) == "number" and size > 0 then
		is_index_full = is_index_full or size >= most_kept_keys / key_shards
		lost = lost + (find_lost_key(head, size) and 1 or 0)
	end
end
return { removed == MOST_REMOVED and 1 or 0, is_index_full and 1 or 0, lost }

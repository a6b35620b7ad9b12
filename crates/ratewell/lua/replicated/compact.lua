-- Drops the log's oldest records, after adding again those of them that still count.
--   KEYS[1]    The log.
--   ARGV[1]    The last record that the caller has seen. If there is a later one, nothing is done.
--   ARGV[2]    The number of the first record that stays where it is.
--   ARGV[3..]  The numbers of the records to add again.
local runs_when_full = true
--#include guard.lua
local last_seen, first_staying = ARGV[1], ARGV[2]
if redis.call("LINDEX", KEYS[1], -1) ~= last_seen then
	return
end
local count = first_staying - redis.call("LINDEX", KEYS[1], 0):match("^%d+")
if count <= 0 then
	return
end

local is_kept = {}
for nth = 3, #ARGV do
	is_kept[ARGV[nth]] = true
end
local number = tonumber(last_seen:match("^%d+"))
for _, record in ipairs(redis.call("LRANGE", KEYS[1], 0, count - 1)) do
	local old_number, rest = record:match("^(%d+)(.*)")
	if is_kept[old_number] then
		number = number + 1
		redis.call("RPUSH", KEYS[1], string.format("%.0f", number) .. rest)
	end
end
redis.call("LTRIM", KEYS[1], count, -1)

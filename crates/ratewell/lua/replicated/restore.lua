-- Adds records that Redis has lost to the log again, with their own times, and gives their count.
--   KEYS[1]    The log.
--   ARGV[1]    The last record that the caller has seen, if any. If there is a later one, nothing
--              is done, since it may be a newer word on one of these.
--   ARGV[2..]  The records, without their numbers.
local runs_when_full = true
--#include guard.lua
local last = redis.call("LINDEX", KEYS[1], -1) or ""
if last ~= ARGV[1] then
	return 0
end
local number, records = tonumber(last:match("^%d+")) or 0, {}
for nth = 1, #ARGV - 1 do
	records[nth] = string.format("%.0f ", number + nth) .. ARGV[nth + 1]
end
redis.call("RPUSH", KEYS[1], unpack(records))
return #records

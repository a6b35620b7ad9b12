#!lua flags=allow-oom
-- Adds records to the log, and gives the time, or nil if the log is full.
--   KEYS[1]  The log.
--   ARGV     Two for each record: its id with its text, and its ttl or 0.
-- It runs even when Redis is out of memory, so that an operator can block the flood that filled it.
-- MAX_RECORDS bounds the log instead.
local MAX_RECORDS = 400000

if redis.call("LLEN", KEYS[1]) >= MAX_RECORDS then
	return false
end
local last = redis.call("LINDEX", KEYS[1], -1)
local number = last and tonumber(last:match("^%d+")) or 0
local time = redis.call("TIME")
local now = time[1] * 1e6 + time[2]
local records = {}
for nth = 1, #ARGV / 2 do
	local ttl = tonumber(ARGV[2 * nth])
	records[nth] = string.format("%.0f %.0f %.0f ", number + nth, now, ttl > 0 and now + ttl or 0) .. ARGV[2 * nth - 1]
end
redis.call("RPUSH", KEYS[1], unpack(records))
return now

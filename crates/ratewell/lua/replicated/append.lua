-- Adds records to the log, and gives the time. It gives nil if the log is full, or if the caller has
-- missed a record that bears on its own.
--   KEYS[1]    The log.
--   ARGV[1]    The number of the last record that the caller has seen.
--   ARGV[2]    How many records the caller may have missed, if they are for other ids.
--   ARGV[3..]  Two for each record: its id with its text, and its ttl or 0.
-- It runs even when Redis is out of memory, so that an operator can block the flood that filled it.
-- MAX_RECORDS bounds the log instead.
local runs_when_full = true
--#include guard.lua
local MAX_RECORDS = 400000

local last = redis.call("LINDEX", KEYS[1], -1)
local number = last and tonumber(last:match("^%d+")) or 0
local missed = number - ARGV[1]
if missed < 0 or missed > tonumber(ARGV[2]) or redis.call("LLEN", KEYS[1]) >= MAX_RECORDS then
	return false
end
local is_missed = {}
for _, record in ipairs(missed > 0 and redis.call("LRANGE", KEYS[1], -missed, -1) or {}) do
	is_missed[record:match("^%d+ %d+ %d+ (%x+)") or ""] = true
end

local time = redis.call("TIME")
local now = time[1] * 1e6 + time[2]
local records = {}
for nth = 1, #ARGV / 2 - 1 do
	local id_and_text, ttl = ARGV[2 * nth + 1], tonumber(ARGV[2 * nth + 2])
	if is_missed[id_and_text:match("^%x+")] then
		return false
	end
	records[nth] = string.format("%.0f %.0f %.0f ", number + nth, now, ttl > 0 and now + ttl or 0) .. id_and_text
end
redis.call("RPUSH", KEYS[1], unpack(records))
return now

-- Reads one page of the log.
--   KEYS[1]  The log.
--   ARGV[1]  The record to start after. If the log lacks it, the page starts at the beginning.
--   ARGV[2]  The most records to give.
-- Gives the time, the number of the log's first record, whether it read from the start, and the
-- records.
local after, page_size = ARGV[1], ARGV[2]

local function number(record)
	return record and tonumber(record:match("^%d+")) or 0
end

local first = number(redis.call("LINDEX", KEYS[1], 0))
local place = number(after) - first
local from = place >= 0 and redis.call("LINDEX", KEYS[1], place) == after and place + 1 or 0
local time = redis.call("TIME")
return {
	time[1] * 1e6 + time[2],
	first,
	from == 0 and 1 or 0,
	redis.call("LRANGE", KEYS[1], from, from + page_size - 1),
}

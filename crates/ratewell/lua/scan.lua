-- One page of the names that match a pattern, with Redis's time. It is a script so that a proxy that
-- has no SCAN sends it to the right node.
--   KEYS[1]  Any name on that node.
--   ARGV     The cursor and the pattern.
local page, time = redis.call("SCAN", ARGV[1], "MATCH", ARGV[2], "COUNT", "250"), redis.call("TIME")
return { page[1], page[2], time[1] * 1000000 + time[2] }

-- Succeeds only where the limiter's script could run: on a master with memory to spare, for a user
-- with every permission that it needs on keys like KEYS[1]. Redis 6 cannot be asked about a
-- permission, so each command is run on that key, in an order that leaves nothing behind.
--   ARGV[1]  If there is one, the caller only wants to know whether the node has this script.
local runs_when_full = false
--#include guard.lua
if ARGV[1] then
	return 1
end

local key, missing, first_error = KEYS[1], {}, nil
local needed = {
	{ "TIME" },
	{ "PSETEX", key, "1000", "" },
	{ "SETRANGE", key, "0", "" },
	{ "MGET", key },
	{ "PEXPIRE", key, "1000" },
	{ "DEL", key },
	{ "RPUSH", key, "" },
	{ "LSET", key, "0", "" },
	{ "LINDEX", key, "0" },
	{ "LLEN", key },
	{ "LRANGE", key, "0", "0" },
	{ "LTRIM", key, "1", "0" },
	{ "ZADD", key, "0", "" },
	{ "ZCARD", key },
	{ "ZCOUNT", key, "0", "0" },
	{ "ZRANGE", key, "0", "0" },
	{ "ZSCORE", key, "" },
	{ "ZREM", key, "" },
	{ "ZREMRANGEBYRANK", key, "0", "0" },
}
for _, command in ipairs(needed) do
	local reply = redis.pcall(unpack(command))
	local fault = type(reply) == "table" and reply.err
	-- These two follow from an earlier command that is missing.
	if fault and not fault:find("WRONGTYPE") and not fault:find("no such key") then
		missing[#missing + 1], first_error = string.lower(command[1]), first_error or fault
	end
end
if not first_error then
	return 1
end
redis.pcall("DEL", key)
local commands = table.concat(missing, ", ")
if first_error:lower():find("unknown") then
	return redis.error_reply("UNSUPPORTED it lacks the commands " .. commands)
end
return redis.error_reply("NOPERM it may not run " .. commands .. " on keys like " .. key)

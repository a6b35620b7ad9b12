#!lua
-- Succeeds only where the limiter's script could run: on a master with memory to spare, for a user
-- with every permission that it needs on keys like KEYS[1]. It declares that key, because some
-- services refuse a script with none, and never touches it.
local key, missing = KEYS[1], {}
local needed = {
	{ "EVALSHA", "sha", "1", key },
	{ "TIME" },
	{ "MGET", key },
	{ "PSETEX", key, "1", "" },
	{ "DEL", key },
	{ "PEXPIRE", key, "1" },
	{ "LRANGE", key, "0", "0" },
	{ "LINDEX", key, "0" },
	{ "LLEN", key },
	{ "LSET", key, "0", "" },
	{ "LTRIM", key, "0", "0" },
	{ "RPUSH", key, "" },
	{ "SETRANGE", key, "0", "" },
	{ "ZCARD", key },
	{ "ZCOUNT", key, "0", "0" },
	{ "ZRANGE", key, "0", "0" },
	{ "ZSCORE", key, "" },
	{ "ZADD", key, "0", "" },
	{ "ZREM", key, "" },
	{ "ZREMRANGEBYRANK", key, "0", "0" },
}
for _, command in ipairs(needed) do
	-- Some Redis-compatible services cannot check; their first real call reports a missing
	-- permission instead.
	local checked, allowed = pcall(function()
		return redis.acl_check_cmd(unpack(command))
	end)
	if checked and not allowed then
		missing[#missing + 1] = string.lower(command[1])
	end
end
if missing[1] then
	return redis.error_reply("NOPERM it may not run " .. table.concat(missing, ", ") .. " on keys like " .. key)
end
return 1

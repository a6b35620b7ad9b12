-- Ends the script before it has changed anything, if it could not run to its end here. A `#!lua`
-- line would do some of this, but Redis 6 cannot read one.
--
-- Redis refuses a write on a replica, when it is out of memory, and when it cannot save. Once a
-- script has made one write, it may make the rest. So this makes a write that changes nothing, to a
-- name that no key has. A script that must run in a full Redis sets `runs_when_full` first.
if _VERSION ~= "Lua 5.1" then
	return redis.error_reply("UNSUPPORTED it has " .. _VERSION .. ", and they need Redis's Lua 5.1")
end
do
	local no_key = (KEYS[1] or "") .. " "
	local reply
	if runs_when_full then
		reply = redis.pcall("DEL", no_key)
	else
		reply = redis.pcall("SETRANGE", no_key, "0", "")
	end
	-- Redis 6 puts the script's line before the code. Other errors, as for a slot that is moving,
	-- are about the name and not about the script.
	if type(reply) == "table" then
		for _, code in ipairs({ "OOM", "READONLY", "MISCONF", "NOREPLICAS" }) do
			local refusal = reply.err:match(code .. " [^\r\n]*")
			if refusal then
				return redis.error_reply(refusal)
			end
		end
	end
end

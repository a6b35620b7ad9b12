-- scripts/assemble-script makes this from crates/ratewell/lua/counters.lua, which is the one to read.
local runs_when_full = false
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
	if type(reply) == "table" then
		for _, code in ipairs({ "OOM", "READONLY", "MISCONF", "NOREPLICAS" }) do
			local refusal = reply.err:match(code .. " [^\r\n]*")
			if refusal then
				return redis.error_reply(refusal)
			end
		end
	end
end
local call, pack, unpack_struct, format = redis.call, struct.pack, struct.unpack, string.format
local sub, match = string.sub, string.match
local ALGORITHMS = {}
local states
local now, spare_life
local key_shards = 64
local readings, last_expiry, last_lifetime = {}, nil, nil
assert(function(given)
	if given > 0 then
		now, spare_life = given, 3600000
	else
		local time = call("TIME")
		now, spare_life = time[1] * 1000000 + time[2], 0
	end
end)(0)
local counters, has_room = {}, true
for key, name in ipairs(KEYS) do
	local ends, count = match(call("MGET", name)[1] or "", "^(%d+) (%-?%d+)$")
	local length, most = tonumber(ARGV[4 * key - 2]), tonumber(ARGV[4 * key - 1])
	counters[key] = ends and tonumber(ends) > now and { count = tonumber(count), ends = tonumber(ends) }
		or assert(function(name, length)
	local state = name ~= "" and redis.pcall("MGET", name)[1]
	if state and #state == (28) then
		local start, count, _, fourth = unpack_struct((">I7I7I7I7"), state)
		if fourth < (2 ^ 52) and start + length > now then
			return { count = count, ends = start + length, former_name = name }
		end
	end
end)(ARGV[4 * key], length)
		or { count = 0, ends = now }
	has_room = has_room and (most < 0 or counters[key].count < most)
end
local reply = { has_room and 1 or 0 }
for key, counter in ipairs(counters) do
	local hits = has_room and tonumber(ARGV[4 * key - 3]) or 0
	if counter.ends == now and hits ~= 0 then
		counter.ends = now + ARGV[4 * key - 2]
	end
	counter.count = counter.count + hits
	if ARGV[4 * key - 3] == "clear" then
		call("DEL", KEYS[key])
	elseif counter.ends > now and (hits ~= 0 or counter.former_name) then
		call("PSETEX", KEYS[key], assert(function(expires)
	if expires ~= last_expiry then
		last_expiry, last_lifetime = expires, format("%d", (expires - now + 999) / 1000 + spare_life)
	end
	return last_lifetime
end)(counter.ends), format("%d %d", counter.ends, counter.count))
	end
	if counter.former_name then
		call("DEL", counter.former_name)
	end
	reply[2 * key], reply[2 * key + 1] = counter.count, counter.ends - now
end
return reply

-- A full Redis may evict any key that has an expiry. So quotas, their holds and lock-outs are kept
-- keys, which have none. Each hash tag has an index of its kept keys by the time that they end, and
-- a sweep removes those that have ended.
--
-- The index is not among KEYS, since Cluster refuses a call with a missing key while its slot moves.
local INDEX, NEVER_WRITTEN = "kept", "never-written"

-- The key shards share this number equally. Past its share, a tag's new keys get an expiry.
local most_kept_keys = 2 ^ 20

-- Splits a name after its hash tag. The index lists only the second part.
local function split_name(name)
	return match(name, "^([^}]*}:)(.*)")
end

-- Runs a command on a key and on one that is missing, which Redis refuses while their slot is
-- moving. A new index must not be made then, as it would clash with the one that is on its way.
local function run_unless_moving(command, head, name)
	local reply = redis.pcall(command, name, head .. NEVER_WRITTEN)
	return type(reply) ~= "table" or not reply.err
end

-- Removes up to `most` ended keys of one hash tag, and says how many.
local function remove_ended(head, most)
	local index = head .. INDEX
	local ended = redis.pcall("ZCOUNT", index, "-inf", format("%d", now))
	if type(ended) ~= "number" or ended == 0 or not run_unless_moving("MGET", head, index) then
		return 0
	end
	local last = math.min(ended, most) - 1
	for _, member in ipairs(call("ZRANGE", index, "0", last)) do
		-- A key that has been given an expiry since may have a new state.
		if is_kept(read_state(head .. member)) then
			call("DEL", head .. member)
		end
	end
	return call("ZREMRANGEBYRANK", index, "0", last)
end

-- The hash tag under which this call last wrote a kept key.
local last_kept_head

-- Each new kept key makes room for itself, so that ended ones go even if no client sweeps.
local function make_room_for_kept_keys()
	if last_kept_head then
		remove_ended(last_kept_head, 4)
	end
end

-- The size of each index that this call has read, with what it has added since.
local sizes = {}

-- Writes a key with no expiry, if its index can list it. Only a key that is not new may have one.
local function write_kept(name, state, expires, is_new)
	local head, member = split_name(name)
	local index = head and head .. INDEX
	local size = sizes[index] or index and redis.pcall("ZCARD", index)
	if type(size) ~= "number" then
		return false
	end
	last_kept_head = head
	if size >= most_kept_keys / key_shards and type(redis.pcall("ZSCORE", index, member)) ~= "string" then
		return false
	end
	if (size == 0 or not is_new) and not run_unless_moving("DEL", head, name) then
		return false
	end
	-- The key may be deleted by now, so an error here must not keep the caller from writing it.
	local added = redis.pcall("ZADD", index, format("%d", expires), member)
	if type(added) ~= "number" then
		return false
	end
	sizes[index] = size + added
	return type(redis.pcall("SETRANGE", name, "0", state)) == "number"
end

-- From here on, `write` knows of kept keys.
local write_with_expiry = write
write = function(name, state, expires, is_new)
	if state == EMPTY then
		write_with_expiry(name, state)
		local head, member = split_name(name)
		if head then
			redis.pcall("ZREM", head .. INDEX, member)
			sizes[head .. INDEX] = nil
		end
	elseif state == WRITTEN or not is_kept(state) then
		write_with_expiry(name, state, expires)
	elseif not write_kept(name, state, expires, is_new) then
		-- Without its flag, the state is tried again at its next change.
		local first, second, third, fourth = unpack_struct(STATE, state)
		write_with_expiry(name, with_tail(pack(STATE, first, second, third, fourth - KEPT_FLAG), state), expires)
	end
end

-- Removes kept keys that have ended, and looks for any that Redis has evicted. It runs even when
-- Redis is out of memory, since that is when it is needed most.
--   KEYS     Indexes of kept keys.
--   ARGV[1]  The number of key shards.
-- It gives 1 if more keys may have ended, 1 if an index is full, and how many keys it found lost.
local runs_when_full = true

---- guard.lua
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

---- prelude.lua
-- What the algorithms need under either driver: the batch driver that Rust calls, or the portable
-- script's. Times are microseconds, and Lua's numbers are exact only below 2^53.
local call, pack, unpack_struct, format = redis.call, struct.pack, struct.unpack, string.format
local sub, match = string.sub, string.match

-- The operations, the kinds of algorithm and the modes of an item have the same numbers in Rust.
local LOOK, CHECK, PEEK, RECORD, REFUND, RESET = 0, 1, 2, 3, 4, 5
local CLOSED, BUCKET, FIXED_WINDOW, SLIDING_COUNTER, CHARGE_LOG = 0, 1, 2, 3, 4
local CALENDAR, OFFENCES, LOCKOUT, PAUSE, SLOTS, SLIDING_SLICES = 5, 6, 7, 8, 9, 10
local ENFORCED, ANY_OF, SHADOW = 0, 1, 2
local MAX_USED, MAX_TIME, MAX_LENGTH = 1e15, 5e15, 4e13
local DAY = 86400e6

-- Most states are four numbers, packed into a string. Some have a tail after those.
local STATE, STATE_BYTES = ">I7I7I7I7", 28
-- This is added to the fourth number of a new state. A state without it is from stored format 1.
local FORMAT_2_FLAG = 2 ^ 52
-- This is added to the fourth number of a state whose key has no expiry. See kept_keys.lua.
local KEPT_FLAG = 2 ^ 51
-- EMPTY is the state of a key with no usage. WRITTEN stands for a list or a sorted set, which has
-- written itself.
local EMPTY, WRITTEN = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", true
-- Slices, lists and sorted sets are too large to send back whole, so each step on one adds five
-- figures to `readings`.
local READING = ">I7I7I7I7I7"

-- Each algorithm adds a function here, under its kind. The function takes an operation, a cost and
-- a limit, and gives a prepared step: a function of a key's state, of how many times to apply it,
-- and of the key's number.
local ALGORITHMS = {}
-- The driver fills in each key's state, by its number.
local states

local now, spare_life
local key_shards = 64

-- Sets `now` to the given time, or to Redis's clock for 0. Only tests give a time, and their keys
-- then get an hour more to live, since Redis expires them by its own clock.
local function read_clock(given)
	if given > 0 then
		now, spare_life = given, 3600000
	else
		local time = call("TIME")
		now, spare_life = time[1] * 1000000 + time[2], 0
	end
end

local readings, last_expiry, last_lifetime = {}, nil, nil

-- Milliseconds until a time, rounded up, as text. Formatting is slow, and new keys of one limit all
-- expire together.
local function lifetime(expires)
	if expires ~= last_expiry then
		last_expiry, last_lifetime = expires, format("%d", (expires - now + 999) / 1000 + spare_life)
	end
	return last_lifetime
end

-- Looks for KEPT_FLAG in the first byte of the fourth number.
local function is_kept(state)
	return string.byte(state, 22) % 16 >= 8
end

local function write(name, state, expires)
	if state == EMPTY then
		call("DEL", name)
	elseif state ~= WRITTEN then
		call("PSETEX", name, lifetime(expires), state)
	end
end

local function read_state(name)
	local state = call("MGET", name)[1]
	return state and #state >= STATE_BYTES and state or EMPTY
end

-- Puts new numbers in front of a state's tail.
local function with_tail(numbers, state)
	return #state > #numbers and numbers .. sub(state, #numbers + 1) or numbers
end

-- After the clock was set back, a state can be stamped later than now. This gives how far to move
-- it back.
local function clock_step(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end

local function how_many_fit(room, cost)
	return room < cost and 0 or (room - room % cost) / cost
end

-- The quotient and remainder of a * b / c. Doubles are exact only below 2^53, so a larger product
-- is built up by doubling. A quotient past 2^53 is approximate.
local function mul_div(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end

-- Prepares a step for an algorithm whose state is four numbers, the first of which is its time
-- stamp. It mirrors Meter::apply in Rust.
--   `expiry(state...)` gives the time at which the state is clear, or 0 if it is unreadable.
--   `apply(t, times, state...)` gets no state for a fresh key. It gives how many of `times` equal
--   requests it admitted and, if the state changed, its expiry (0 for clear) and its numbers.
-- The step takes a packed state. It gives the number admitted, the new state if there is a change,
-- the expiry, whether the change is in place, and the time that the key is at. A change in place
-- keeps the old expiry and the tail, so only the four numbers are given. A tail is dropped when the
-- fourth number changes, which for a bucket means that another rate has written it.
local function packed(op, grain, expiry, apply)
	local only_looks = op == LOOK or op == RESET
	return function(state, times)
		local t, flag, changed, expires, stamp, second, third, fourth = now, FORMAT_2_FLAG
		if state ~= EMPTY then
			stamp, second, third, fourth = unpack_struct(STATE, state)
			local is_format_1 = fourth < FORMAT_2_FLAG
			fourth = fourth % FORMAT_2_FLAG
			expires = expiry(stamp, second, third, fourth)
			if expires <= now or stamp > MAX_TIME or op == RESET then
				changed, stamp = EMPTY, nil
			else
				flag = is_format_1 and 0 or flag
				if stamp > now then
					local back = clock_step(stamp, grain)
					t, expires = stamp - back, expires - back
					if back > 0 then
						changed, stamp = pack(STATE, t, second, third, fourth + flag), t
					end
				end
			end
		end
		if only_looks then
			return 1, changed, expires, false, t
		end
		local old_fourth = fourth
		local admitted, new_expires
		admitted, new_expires, stamp, second, third, fourth = apply(t, times, stamp, second, third, fourth)
		if not new_expires then
			return admitted, changed, expires, false, t
		end
		if new_expires == 0 then
			return admitted, state ~= EMPTY and EMPTY, nil, false, t
		end
		local numbers = pack(STATE, stamp, second, third, fourth + flag)
		if changed or fourth ~= old_fourth then
			return admitted, numbers, new_expires, false, t
		elseif new_expires == expires then
			return admitted, numbers, new_expires, true, t
		end
		return admitted, with_tail(numbers, state), new_expires, false, t
	end
end

---- kept_keys.lua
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
local MOST_REMOVED = 256

-- Says whether a key that has not ended is missing. One is picked by the clock.
local function find_lost_key(head, size)
	local index, rank = head .. INDEX, format("%d", now % size)
	local member, ends = unpack(call("ZRANGE", index, rank, rank, "WITHSCORES"))
	local is_lost = tonumber(ends) > now
		and run_unless_moving("MGET", head, index)
		and read_state(head .. member) == EMPTY
	return is_lost and call("ZREM", index, member) == 1
end

read_clock(0)
key_shards = tonumber(ARGV[1])
local removed, lost, is_index_full = 0, 0, false
for _, index in ipairs(KEYS) do
	local head = split_name(index)
	removed = removed + remove_ended(head, MOST_REMOVED - removed)
	if removed == MOST_REMOVED then
		break
	end
	local size = redis.pcall("ZCARD", index)
	if type(size) == "number" and size > 0 then
		is_index_full = is_index_full or size >= most_kept_keys / key_shards
		lost = lost + (find_lost_key(head, size) and 1 or 0)
	end
end
return { removed == MOST_REMOVED and 1 or 0, is_index_full and 1 or 0, lost }

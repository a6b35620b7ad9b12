-- What reservations and waiters add to a batch. Each instruction reads its arguments from the
-- program, where instructions.rs has written them.
local PLACE_HOLD, SETTLE, RENEW_HOLD, BOOK, UNBOOK = 1, 2, 3, 4, 5

local function read_number()
	local number
	number, position = unpack_struct("<d", program, position)
	return number
end

-- Reads a change, as holds.lua takes it.
local function read_change()
	local key, units, kind, op, arguments_at = unpack_struct("<BdBB", program, position)
	local arguments = { unpack_struct(ARGUMENTS, program, arguments_at) }
	position = table.remove(arguments)
	return { key = key, units = units, kind = kind, op = op, arguments = arguments }
end

-- Follows a request, and places the hold of an item that it charged. `item` is 0 unless the request
-- is a group.
INSTRUCTIONS[PLACE_HOLD] = function(item, step, allowed, fits, delay)
	local hold_key, kind, ttl
	hold_key, kind, ttl, position = unpack_struct("<BBd", program, position)
	local change = kind == BUCKET and read_change() or { kind = kind }
	if delay > 0 or (allowed and (item == 0 or fits[item])) then
		place_hold(step, hold_key, ttl, delay, change)
	end
end

INSTRUCTIONS[SETTLE] = function(hold_key, step)
	settle_hold(step, hold_key, read_change())
end

INSTRUCTIONS[RENEW_HOLD] = function(hold_key, step)
	renew_hold(step, hold_key, read_number())
end

-- The time at which a change that does not fit now will.
local function time_of_room(change)
	local state = states[change.key]
	if change.kind == SLIDING_SLICES then
		ALGORITHMS[SLIDING_SLICES](PEEK, unpack(change.arguments))(state, 1, change.key)
		local _, _, retry_after = unpack_struct(READING, table.remove(readings))
		return retry_after > 0 and now + retry_after or math.huge
	end
	local ticks, rest, full_ticks, full_rest = unpack(change.arguments)
	if change.kind == CLOSED or is_below(full_ticks, full_rest, ticks, rest) then
		return math.huge
	end
	local _, _, empty_at = ALGORITHMS[BUCKET](LOOK, unpack(change.arguments))(state, 1)
	local _, charged = ALGORITHMS[BUCKET](RECORD, unpack(change.arguments))(state, 1)
	local anchor
	anchor, ticks, rest = unpack_struct(STATE, charged)
	return math.min(anchor + ticks - full_ticks + (rest > full_rest and 1 or 0), empty_at)
end

-- Follows a group whose first `count` items can book a turn, and whose others are their pauses.
-- Returns the wait if it books one.
INSTRUCTIONS[BOOK] = function(count, step, allowed, fits)
	local changes, turn, within = {}, now, read_number()
	for item = 1, count do
		changes[item] = read_change()
		if not fits[item] then
			turn = math.max(turn, time_of_room(changes[item]))
		end
	end
	for item = count + 1, #fits do
		if not fits[item] then
			return
		end
	end
	if allowed or turn - now > within then
		return
	end
	for _, change in ipairs(changes) do
		book_turn(step, change, turn - now)
	end
	return turn - now
end

INSTRUCTIONS[UNBOOK] = function(_, step)
	local turn = read_number()
	correct(step, read_change(), turn, 0, 0)
end

-- Records the units of a former leaky bucket under another algorithm.
local function carry_bucket_over(key, former_name, period, kind, arguments)
	local units = former_bucket(former_name, period)
	if units == 0 then
		return
	elseif kind == BUCKET then
		arguments[1], arguments[2] = time_of(bucket_from(unpack(arguments)), units)
	else
		arguments[1] = units
	end
	local state = read_state(KEYS[key])
	local _, changed, expires, in_place = ALGORITHMS[kind](RECORD, unpack(arguments))(state, 1, key)
	if changed then
		write(KEYS[key], in_place and with_tail(changed, state) or changed, expires)
	end
	mark_as_carried_over(former_name)
	readings = {}
end

-- Goes through the list of keys whose state may still be under a name of stored format 1.
carry_over = function(list)
	local at = 1
	while at <= #list do
		local key, is_usage, was_bucket, identity
		key, is_usage, was_bucket, identity, at = unpack_struct("<BBBHc0", list, at)
		local former_name = renamed(KEYS[key], identity)
		if was_bucket == 1 then
			local period, kind, _, arguments_at = unpack_struct("<dBB", list, at)
			local arguments = { unpack_struct(ARGUMENTS, list, arguments_at) }
			at = table.remove(arguments)
			carry_bucket_over(key, former_name, period, kind, arguments)
		else
			carry_state_over(KEYS[key], former_name, is_usage == 1)
		end
	end
end

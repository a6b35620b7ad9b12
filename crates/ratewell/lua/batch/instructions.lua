-- What reservations and waiters add to a batch. Each instruction reads its arguments from the
-- program, where instructions.rs has written them.
local PLACE_HOLD, SETTLE, RENEW_HOLD, BOOK, UNBOOK = 1, 2, 3, 4, 5

-- Reads an algorithm's seven arguments. The position after them comes as an eighth, which no
-- algorithm takes.
local function read_arguments()
	position = position + 7 * 8
	return unpack_struct("<ddddddd", program, position - 7 * 8)
end

-- Follows a request, and places the hold of an item that it charged. `item` is 0 unless the request
-- is a group.
INSTRUCTIONS[PLACE_HOLD] = function(item, step, allowed, fits, delay)
	local key, hold_key, ttl, drain, tick, max_ticks
	key, hold_key, ttl, drain, tick, max_ticks, position = unpack_struct("<BBdddd", program, position)
	if delay > 0 or (allowed and (item == 0 or fits[item])) then
		place_hold(step, key, hold_key, delay + ttl, drain, tick, max_ticks)
	end
end

INSTRUCTIONS[SETTLE] = function(hold_key, step)
	local key, kind, op
	key, kind, op, position = unpack_struct("<BBB", program, position)
	settle_hold(step, key, hold_key, kind, op, read_arguments())
end

INSTRUCTIONS[RENEW_HOLD] = function(hold_key, step)
	local ttl
	ttl, position = unpack_struct("<d", program, position)
	renew_hold(step, hold_key, ttl)
end

local function read_bucket()
	local key
	key, position = unpack_struct("<B", program, position)
	return bucket_to_book(key, read_arguments())
end

local function time_of_room(bucket)
	local is_above_burst = bucket.ticks > bucket.full_ticks
		or (bucket.ticks == bucket.full_ticks and bucket.rest > bucket.full_rest)
	if is_above_burst then
		return math.huge
	end
	local state = states[bucket.key]
	local _, charged = bucket.prepare(RECORD, bucket.ticks, bucket.rest)(state, 1)
	local anchor, ticks, rest = unpack_struct(STATE, charged)
	return math.min(anchor + ticks - bucket.full_ticks + (rest > bucket.full_rest and 1 or 0), empty_at(state))
end

-- Follows a group whose first `count` items are buckets, and the others their pauses. Returns the
-- wait if it books a turn.
INSTRUCTIONS[BOOK] = function(count, step, allowed, fits)
	local buckets, turn = {}, now
	local within
	within, position = unpack_struct("<d", program, position)
	for item = 1, count do
		buckets[item] = read_bucket()
		if not fits[item] then
			turn = math.max(turn, time_of_room(buckets[item]))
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
	for _, bucket in ipairs(buckets) do
		book_turn(step, bucket, turn)
	end
	return turn - now
end

INSTRUCTIONS[UNBOOK] = function(_, step)
	local booked_until, padding
	booked_until, padding, position = unpack_struct("<dd", program, position)
	unbook(step, read_bucket(), booked_until, padding)
end

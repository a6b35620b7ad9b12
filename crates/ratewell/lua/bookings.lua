-- Twin of the bookings in store/holds.rs. They are for leaky buckets alone, whose tick is a
-- microsecond.
local function empty_at(state)
	local anchor, ticks, rest = unpack_struct(STATE, state)
	return anchor + (rest > 0 and ticks + 1 or ticks)
end

-- Takes a key and its bucket's arguments. The result's `prepare` gives a step for another amount.
local function bucket_to_book(key, ticks, rest, full_ticks, full_rest, drain, tick, max_ticks)
	local function prepare(op, other_ticks, other_rest)
		return ALGORITHMS[BUCKET](op, other_ticks, other_rest, full_ticks, full_rest, drain, tick, max_ticks)
	end
	return { key = key, ticks = ticks, rest = rest, full_ticks = full_ticks, full_rest = full_rest, prepare = prepare }
end

-- Charges the bucket as of a later turn. If it would have run empty before then, it is padded so
-- that it does not. Gives that padding.
local function book_turn(step, bucket, turn)
	if bucket.ticks + bucket.rest == 0 then
		return 0
	end
	step(bucket.prepare(RECORD, bucket.ticks, bucket.rest), bucket.key, 1)
	local anchor, ticks, rest = unpack_struct(STATE, states[bucket.key])
	local padding = turn + bucket.ticks - anchor - ticks + (bucket.rest > rest and 1 or 0)
	if padding <= 0 then
		return 0
	end
	step(bucket.prepare(RECORD, padding, 0), bucket.key, 1)
	return padding
end

-- Gives a turn back, unless the bucket has changed since it was booked. The caller must first bring
-- the bucket up to date with a look.
local function unbook(step, bucket, booked_until, padding)
	if empty_at(states[bucket.key]) == booked_until then
		step(bucket.prepare(REFUND, bucket.ticks + padding, bucket.rest), bucket.key, 1)
	end
end

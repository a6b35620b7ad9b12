-- Twin of store/holds.rs. A hold is a key with four numbers: the time that the charge counts from,
-- the reservation's expiry and, for a bucket, the mark that the charge would have made alone.
--
-- `step` is the driver's way to apply a prepared step to a key. A `change` is a number of `units` on
-- a `key`, with the `kind`, `op` and `arguments` of a step that has that cost.
local GRACE = 3600e6

-- A note from batch/write_back.lua that is under the hold's name becomes the hold's tail.
local function set_hold(step, key, charged_at, expires, alone_at, alone_rest)
	step(function(old)
		local is_note = old ~= EMPTY and select(2, unpack_struct(STATE, old)) == 0
		local note = is_note and old or sub(old, STATE_BYTES + 1)
		return 1, pack(STATE, charged_at, expires, alone_at, alone_rest) .. note, expires + GRACE
	end, key, 1)
end

local function drop_hold()
	return 1, EMPTY
end

-- Charges a change as of a turn that is `delay` away.
local function book_turn(step, change, delay)
	local key, kind, op, arguments = change.key, change.kind, change.op, change.arguments
	if kind == SLIDING_SLICES then
		local cost, charged_at, count, period, grain = unpack(arguments)
		step(ALGORITHMS[kind](op, cost, charged_at, count, period, grain, delay), key, 1)
	elseif kind == BUCKET then
		step(ALGORITHMS[kind](op, unpack(arguments)), key, 1)
		if op == RECORD then
			note_charge(step, key, bucket_from(unpack(arguments)), change.units, delay)
		end
	end
end

-- `change` is what the reservation has charged. Only a bucket needs more of it than its kind.
local function place_hold(step, hold_key, ttl, delay, change)
	local alone_at, alone_rest = 0, change.kind == CALENDAR and KEPT_FLAG or 0
	if change.kind == BUCKET and change.op == RECORD then
		local bucket = bucket_from(unpack(change.arguments))
		-- A booked turn is in the journal already.
		local start = delay > 0 and now + delay or note_charge(step, change.key, bucket, change.units, 0)
		alone_at, alone_rest = plus(bucket, start, 0, time_of(bucket, change.units))
	end
	set_hold(step, hold_key, now + delay, now + delay + ttl, alone_at, alone_rest + FORMAT_2_FLAG)
end

-- A reservation has the limit that it was made under. If the key's rate has changed since, the old
-- one must not drain what others have charged.
local function correct_bucket(step, change, charged_at, alone_at, alone_rest)
	local key, bucket = change.key, bucket_from(unpack(change.arguments))
	step(ALGORITHMS[BUCKET](LOOK, unpack(change.arguments)), key, 1)
	local writer = select(4, unpack_struct(STATE, states[key])) % FORMAT_2_FLAG
	if change.op == RECORD then
		bucket.drain = writer > 0 and writer or bucket.drain
		local ticks, rest = time_of(bucket, change.units)
		step(ALGORITHMS[BUCKET](RECORD, ticks, rest, 0, 0, bucket.drain, bucket.tick, bucket.max_ticks), key, 1)
	elseif writer == bucket.drain then
		take_back(step, key, bucket, change.units, charged_at, alone_at, alone_rest)
	else
		-- What is left of the charge is unknown, so the level is only reported.
		readings[#readings + 1] = sub(states[key], 1, STATE_BYTES) .. pack(">I7", 0)
	end
end

-- Applies a change to the charge that counts from `charged_at`.
local function correct(step, change, charged_at, alone_at, alone_rest)
	local key, kind, op, arguments = change.key, change.kind, change.op, change.arguments
	if op == LOOK or kind == CLOSED then
		return
	elseif kind == BUCKET then
		correct_bucket(step, change, charged_at, alone_at, alone_rest)
	elseif op == RECORD and kind ~= CALENDAR then
		step(ALGORITHMS[kind](op, unpack(arguments)), key, 1)
	else
		-- A window gets the charge's time plus 1, since 0 means no time.
		step(ALGORITHMS[kind](op, change.units, charged_at + 1, unpack(arguments, 3)), key, 1)
	end
end

-- Format 1 made a plain rate's reservation on a bucket. If that bucket will not be carried over any
-- more, what a settlement adds to it must reach the slices too. They join KEYS, so that the driver
-- writes them.
local function carry_excess_over(step, change)
	local name = successor_name(KEYS[change.key])
	if not name or select(4, unpack_struct(STATE, states[change.key])) < FORMAT_2_FLAG then
		return
	end
	local key = 1
	while KEYS[key] and KEYS[key] ~= name do
		key = key + 1
	end
	KEYS[key], states[key] = name, states[key] or read_state(name) -- luacheck: ignore 122
	local period = bucket_from(unpack(change.arguments)).period
	step(ALGORITHMS[SLIDING_SLICES](RECORD, change.units, 0, 0, period, divide_up(period, 60), 0), key, 1)
	table.remove(readings)
end

-- Removes the hold and corrects its charge. Says whether there was a hold.
local function settle_hold(step, hold_key, change)
	local charged_at, expires, alone_at, alone_rest = unpack_struct(STATE, states[hold_key])
	if expires == 0 or now >= expires + GRACE then
		return false
	end
	step(drop_hold, hold_key, 1)
	correct(step, change, charged_at, alone_at, alone_rest)
	if alone_rest < FORMAT_2_FLAG and change.kind == BUCKET and change.op == RECORD then
		carry_excess_over(step, change)
	end
	return true
end

-- Extends a hold. Returns false if it is gone or has expired.
local function renew_hold(step, hold_key, ttl)
	local charged_at, expires, alone_at, alone_rest = unpack_struct(STATE, states[hold_key])
	if now < expires then
		set_hold(step, hold_key, charged_at, now + ttl, alone_at, alone_rest)
	end
	return now < expires
end

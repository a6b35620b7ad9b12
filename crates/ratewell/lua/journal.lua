-- Twin of bucket/take_back.rs. A journal is the tail of a bucket's state: six numbers, and a list of
-- slices. A level is a mark here, which is a time and the drops that are left of it then. An amount
-- is whole ticks and the drops left over.
local JOURNAL, JOURNAL_BYTES = ">I7I7I7I7I7I7", 42
local JOURNAL_SLICES, LATEST = 60, 8.5e15

-- Takes the arguments of a bucket's step.
local function bucket_from(_, _, full_ticks, full_rest, drain, tick, max_ticks, period)
	local refill_time = (full_rest > 0 and full_ticks + 1 or full_ticks) * tick
	local grain = math.max(how_many_fit(refill_time, JOURNAL_SLICES), 1)
	return { drain = drain, tick = tick, max_ticks = max_ticks, period = period, grain = grain }
end

-- Compares two marks, or two amounts.
local function is_below(first, rest, other_first, other_rest)
	return first < other_first or (first == other_first and rest < other_rest)
end

local function plus(bucket, at, rest, ticks, more)
	rest = rest + more
	if rest >= bucket.drain then
		ticks, rest = ticks + 1, rest - bucket.drain
	end
	return math.min(at + ticks * bucket.tick, LATEST), rest
end

local function minus(bucket, at, rest, ticks, less)
	rest = rest - less
	if rest < 0 then
		ticks, rest = ticks + 1, rest + bucket.drain
	end
	at = at - ticks * bucket.tick
	if at < 0 then
		return 0, 0
	end
	return at, rest
end

-- How far the second mark is above the first.
local function between(bucket, low_at, low_rest, high_at, high_rest)
	local ticks, rest = how_many_fit(high_at - low_at, bucket.tick), high_rest - low_rest
	if rest < 0 then
		ticks, rest = ticks - 1, rest + bucket.drain
	end
	if ticks < 0 then
		return 0, 0
	end
	return ticks, rest
end

-- The level after a further charge. `anchor` is the time of any tick.
local function after_charge(bucket, anchor, at, rest, time, units)
	time = time - (time - anchor) % bucket.tick
	if time > at then
		at, rest = time, 0
	end
	return plus(bucket, at, rest, time_of(bucket, units))
end

-- Reads the state's journal and brings it up to a mark, or starts a new one.
local function read_journal(bucket, state, t, anchor, at, rest)
	local list_bytes = #state - STATE_BYTES - JOURNAL_BYTES
	local drain, since, base_at, base_rest, seen_at, seen_rest
	if list_bytes >= 0 and list_bytes % SLICE_BYTES == 0 then
		drain, since, base_at, base_rest, seen_at, seen_rest = unpack_struct(JOURNAL, state, STATE_BYTES + 1)
	end
	if drain ~= bucket.drain or seen_at < anchor then
		return { since = t, base_at = at, base_rest = rest, list = "" }
	end
	local list = sub(state, STATE_BYTES + JOURNAL_BYTES + 1)
	if is_below(seen_at, seen_rest, at, rest) then
		local units = units_of(bucket, between(bucket, seen_at, seen_rest, at, rest))
		if units > 0 then
			list = add_to_slices(list, t, units, bucket.grain)
		end
	else
		base_at, base_rest = minus(bucket, base_at, base_rest, between(bucket, at, rest, seen_at, seen_rest))
	end
	local first = 1
	while first < #list do
		local time, units = unpack_struct(SLICE, list, first)
		if time + JOURNAL_SLICES * bucket.grain > t then
			break
		end
		base_at, base_rest = after_charge(bucket, anchor, base_at, base_rest, time, units)
		since, first = time + 1, first + SLICE_BYTES
	end
	return { since = since, base_at = base_at, base_rest = base_rest, list = sub(list, first) }
end

-- Applies `change` to a bucket that a step has just brought up to date, and adds the new level to
-- `readings`. `change` gets the state, the key's time, the last tick and the mark. It gives the new
-- mark and the journal. Returns the last tick.
local function amend(step, key, bucket, change)
	local state, numbers, anchor = states[key], EMPTY, now
	if state ~= EMPTY then
		local ticks, rest, writer
		anchor, ticks, rest, writer = unpack_struct(STATE, state)
		local flag, t, tick = writer - writer % FORMAT_2_FLAG, math.max(now, anchor), bucket.tick
		if writer - flag ~= bucket.drain then
			ticks, rest = rescaled(ticks, rest, writer - flag, bucket.drain, bucket.max_ticks)
		end
		local at = anchor + ticks * tick
		anchor = t - (t - anchor) % tick
		if not is_below(anchor, 0, at, rest) then
			anchor, at, rest = t, t, 0
		end

		local journal
		at, rest, journal = change(state, t, anchor, at, rest)
		local expires
		state = EMPTY
		if is_below(anchor, 0, at, rest) then
			local tail = pack(JOURNAL, bucket.drain, journal.since, journal.base_at, journal.base_rest, at, rest)
			ticks, rest = between(bucket, anchor, 0, at, rest)
			if ticks >= bucket.max_ticks then
				ticks, rest = bucket.max_ticks, 0
			end
			numbers = pack(STATE, anchor, ticks, rest, bucket.drain + flag)
			state, expires = numbers .. tail .. journal.list, anchor + (rest > 0 and ticks + 1 or ticks) * tick
		end
		step(function()
			return 1, state, expires
		end, key, 1)
	end
	readings[#readings + 1] = numbers .. pack(">I7", 0)
	return anchor
end

-- Enters the newest charge in the journal, as of `delay` from now. Returns the last tick.
local function note_charge(step, key, bucket, units, delay)
	return amend(step, key, bucket, function(state, t, anchor, at, rest)
		local before_at, before_rest = minus(bucket, at, rest, time_of(bucket, units))
		if before_at < anchor then
			before_at, before_rest = anchor, 0
		end
		local journal = read_journal(bucket, state, t, anchor, before_at, before_rest)
		journal.list = add_to_slices(journal.list, t + delay, units, bucket.grain)
		local later_at, later_rest = after_charge(bucket, anchor, before_at, before_rest, t + delay, units)
		if is_below(at, rest, later_at, later_rest) then
			return later_at, later_rest, journal
		end
		return at, rest, journal
	end)
end

-- Takes back units of the charge that counts from `charged_at`. The last two arguments are the
-- level that it would have made in an empty bucket, as its hold has it.
local function take_back(step, key, bucket, units, charged_at, alone_at, alone_rest)
	amend(step, key, bucket, function(state, t, anchor, at, rest)
		local journal = read_journal(bucket, state, t, anchor, at, rest)
		local is_listed = charged_at >= journal.since
		if is_listed then
			journal.list = take_from_slices(journal.list, charged_at, units, bucket.grain)
		end
		local list, newest = journal.list, 0
		local lowest_at, lowest_rest = journal.base_at, journal.base_rest
		for start = 1, #list, SLICE_BYTES do
			local held
			newest, held = unpack_struct(SLICE, list, start)
			lowest_at, lowest_rest = after_charge(bucket, anchor, lowest_at, lowest_rest, newest, held)
		end
		-- Format 1 kept no journal, so its charges are never listed.
		if (is_listed or alone_rest < FORMAT_2_FLAG) and newest <= t and alone_at >= anchor then
			local left_ticks, left_rest = between(bucket, anchor, 0, alone_at, alone_rest % FORMAT_2_FLAG)
			local ticks, less = time_of(bucket, units)
			if is_below(left_ticks, left_rest, ticks, less) then
				ticks, less = left_ticks, left_rest
			end
			at, rest = minus(bucket, at, rest, ticks, less)
		end
		if is_below(at, rest, lowest_at, lowest_rest) then
			return at, rest, journal
		end
		return lowest_at, lowest_rest, journal
	end)
end

-- Twin of each Meter's `used` and `wait_for`, for the algorithms whose state is four numbers.
-- The batch driver leaves these to Rust. Each function takes a state that is not clear, and the
-- time `t` that the key is at. It returns the units in use, the time when all are free and, if
-- `units` is given, the time when that many are free.

local function counter_figures(counter, t, _, units, written_at, previous, current)
	local period = counter.period
	local start = t - t % period
	if written_at < start then
		previous, current = current, 0
	end

	-- One count has to fade: the previous one if that is enough, else the current one during the
	-- next window.
	local function time_of_room(room)
		local fading, gone_at = current, start + 2 * period
		if room >= current then
			fading, room, gone_at = previous, room - current, start + period
		end
		local covered, rest = mul_div(room + 1, period, fading)
		return gone_at - (rest > 0 and covered or covered - 1)
	end

	local used = mul_div(previous, start + period - t, period) + current
	return used, used > 0 and time_of_room(0), units and time_of_room(counter.capacity - units)
end

local function figures(limit, t, expires, units, stamp, second, third, fourth)
	local kind = limit.kind
	if kind == BUCKET then
		return bucket_figures(limit, t, expires, units, stamp, second, third, fourth)
	end
	if kind == SLIDING_COUNTER then
		return counter_figures(limit, t, expires, units, stamp, second, third)
	end
	-- A fixed window's second number is its count.
	return second, expires, expires
end

-- Converts between a bucket's level and units. A `bucket` has the `period`, `tick`, `drain` and
-- `max_ticks` of its limit.

local function divide_up(a, b)
	local rest = a % b
	return (a - rest) / b + (rest > 0 and 1 or 0)
end

-- The whole ticks in which so many units drain from a bucket, and the drops left over.
local function time_of(bucket, units)
	local ticks, rest = mul_div(units * 1000, bucket.period / bucket.tick, bucket.drain)
	if ticks > bucket.max_ticks then
		return bucket.max_ticks + 1, 0
	end
	return ticks, rest
end

-- A level in units, rounded up.
local function units_of(bucket, ticks, rest)
	local drain, ticks_per_period = bucket.drain, bucket.period / bucket.tick
	local drops = ticks * drain + rest
	if drops < 2 ^ 52 then
		return divide_up(drops, 1000 * ticks_per_period)
	end
	-- A double would lose digits, so the rate's whole count and its thousandths go apart.
	local fraction = drain % 1000
	local whole, whole_left = mul_div(ticks, (drain - fraction) / 1000, ticks_per_period)
	local of_whole, first_left = mul_div(whole_left, 1000, ticks_per_period)
	local of_fraction, second_left = mul_div(ticks, fraction, ticks_per_period)
	local thousandths = of_whole + of_fraction + divide_up(first_left + second_left + rest, ticks_per_period)
	return math.min(whole + divide_up(thousandths, 1000), MAX_USED)
end

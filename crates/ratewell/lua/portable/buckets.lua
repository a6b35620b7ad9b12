-- The bucket arithmetic that the batch driver leaves to bucket.rs.

-- A bucket's numbers, from its limit. For a bad burst: nothing, and a message.
local function bucket_of(algorithm, thousandths, period, burst)
	local tick, most_debt = algorithm == "token-bucket" and period or 1, 36525 * DAY
	burst = burst or divide_up(thousandths, 1000)
	if burst > 0 and thousandths == 0 then
		return nil, "burst needs a rate above 0 to refill it"
	end
	local bucket = {
		capacity = burst,
		period = period,
		window = period,
		tick = tick,
		max_ticks = (most_debt - most_debt % tick) / tick,
		drain = thousandths > 0 and thousandths or 1,
		full_ticks = 0,
		full_rest = 0,
	}
	bucket.full_ticks, bucket.full_rest = time_of(bucket, burst)
	local ticks = bucket.full_ticks + (bucket.full_rest > 0 and 1 or 0)
	if ticks > bucket.max_ticks then
		return nil, format("burst %d must refill within 100 years", burst)
	end
	if burst > 0 then
		bucket.window = ticks * tick
	end
	return bucket
end

-- Twin of the bucket's Scripted::arguments.
local function bucket_arguments(bucket, cost)
	local ticks, rest = time_of(bucket, cost)
	return ticks, rest, bucket.full_ticks, bucket.full_rest, bucket.drain, bucket.tick, bucket.max_ticks, bucket.period
end

-- Returns a bucket's figures, as figures.lua describes them.
local function bucket_figures(bucket, t, expires, units, anchor, ticks, rest, writer)
	local tick = bucket.tick
	writer = writer % FORMAT_2_FLAG
	if writer ~= bucket.drain then
		ticks, rest = rescaled(ticks, rest, writer, bucket.drain, bucket.max_ticks)
	end
	local elapsed = t - anchor
	elapsed = elapsed - elapsed % tick
	anchor, ticks = anchor + elapsed, ticks - elapsed / tick
	if ticks < 0 then
		return 0
	end
	-- A slower limit cannot hold the key past the expiry that its writer gave it.
	local empty_at, room_at = anchor + (rest > 0 and ticks + 1 or ticks) * tick, nil
	if units then
		local kept_ticks, kept_rest = time_of(bucket, bucket.capacity - units)
		room_at = math.min(anchor + (ticks - kept_ticks + (rest > kept_rest and 1 or 0)) * tick, expires)
	end
	return units_of(bucket, ticks, rest), empty_at < expires and empty_at or expires, room_at
end

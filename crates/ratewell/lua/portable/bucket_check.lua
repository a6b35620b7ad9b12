-- Redis runs a script's definitions on every call, and those that follow cost more than a whole
-- decision. So the commonest call, a check of one bucket, ends here. Any other call falls through,
-- and so does one with bad input.
if #ARGV == 2 and #KEYS == 1 then
	local algorithm, rate, burst, rest = match(ARGV[2], "^([^ ]+) ([^ ]+) burst=(%d+)(.*)")
	if burst then
		burst = burst + 0
	else
		algorithm, rate, rest = match(ARGV[2], "^([^ ]+) ([^ ]+)(.*)")
	end
	local cost = rest == "" and 1 or rest and tonumber(match(rest, "^ cost=(%d+)$") or "")
	local time = ARGV[1] == "check" and 0 or tonumber(match(ARGV[1], "^check now=([1-9]%d*)$") or "")
	local thousandths, period, is_in_months
	if
		(algorithm == "leaky-bucket" or algorithm == "token-bucket")
		and cost
		and time
		and time <= MAX_TIME
		and #ARGV[2] < 100
	then
		thousandths, period, is_in_months = read_rate(rate)
	end
	local bucket = thousandths and not is_in_months and bucket_of(algorithm, thousandths, period, burst)
	local capacity = bucket and bucket.capacity
	if capacity and cost > 0 and cost <= capacity and capacity <= MAX_COUNT then
		read_clock(time)
		local state = call("MGET", KEYS[1])[1]
		if not state or #state ~= STATE_BYTES then
			state = EMPTY
		end
		local admitted, changed, expires, _, t = ALGORITHMS[BUCKET](CHECK, bucket_arguments(bucket, cost))(state, 1)
		if changed then
			write(KEYS[1], changed, expires)
		end
		local used, ends, room_at =
			bucket_figures(bucket, t, expires, admitted == 0 and cost, unpack_struct(STATE, changed or state))
		local remaining, retry_after = used < capacity and capacity - used or 0, room_at and room_at - now or 0
		return {
			{
				admitted,
				capacity,
				used,
				remaining,
				retry_after,
				ends - now,
				t,
				bucket.window,
				room_at and "limit" or "",
			},
		}
	end
end

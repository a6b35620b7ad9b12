-- Redis runs a script's definitions on every call, and those that follow cost more than a whole
-- decision. So a check of one bucket ends here. Any other call falls through, and so does one with
-- bad input.
local is_lone_item = #ARGV == 2 and #KEYS == 1 and #ARGV[2] < 100

-- The time of a check, and the cost that ends its item. Nothing if the call is of another form.
local function read_plain_check(rest)
	local cost = rest == "" and 1 or tonumber(match(rest, "^ cost=(%d+)$") or "")
	local time = ARGV[1] == "check" and 0 or tonumber(match(ARGV[1], "^check now=([1-9]%d*)$") or "")
	if cost and cost > 0 and time and time <= MAX_TIME then
		return time, cost
	end
end

if is_lone_item and match(ARGV[2], "^%l+%-bucket ") then
	local algorithm, rate, burst, rest = match(ARGV[2], "^([^ ]+) ([^ ]+) burst=(%d+)(.*)")
	if burst then
		burst = burst + 0
	else
		algorithm, rate, rest = match(ARGV[2], "^([^ ]+) ([^ ]+)(.*)")
	end
	local time, cost = read_plain_check(rest or "?")
	local thousandths, period, is_in_months
	if (algorithm == "leaky-bucket" or algorithm == "token-bucket") and time then
		thousandths, period, is_in_months = read_rate(rate)
	end
	local bucket = thousandths and not is_in_months and bucket_of(algorithm, thousandths, period, burst)
	local capacity = bucket and bucket.capacity
	if capacity and cost <= capacity and capacity <= MAX_COUNT then
		read_clock(time)
		local state = read_state(KEYS[1])
		local check = ALGORITHMS[BUCKET](CHECK, bucket_arguments(bucket, cost))
		local admitted, changed, expires, in_place, t = check(state, 1)
		if in_place then
			call("SETRANGE", KEYS[1], "0", changed)
		elseif changed then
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

-- In the same way, a check of one plain rate ends here. That is the commonest call.
if is_lone_item then
	local rate, rest = match(ARGV[2], "^sliding%-slices (%d+/[^ ]+)(.*)")
	local time, cost = read_plain_check(rest or "?")
	local thousandths, period, is_in_months
	if time then
		thousandths, period, is_in_months = read_rate(rate)
	end
	if thousandths and not is_in_months and cost * 1000 <= thousandths then
		read_clock(time)
		local count = divide_up(thousandths, 1000)
		local check = ALGORITHMS[SLIDING_SLICES](CHECK, cost, 0, count, period, divide_up(period, 60), 0)
		local admitted, changed, expires, in_place = check(read_state(KEYS[1]), 1, 1)
		if in_place then
			call("SETRANGE", KEYS[1], "0", changed)
		elseif changed then
			write(KEYS[1], changed, expires)
		end
		local _, used, retry_after, reset_after, at = unpack_struct(READING, readings[1])
		local remaining, reason = used < count and count - used or 0, admitted == 0 and "limit" or ""
		return { { admitted, count, used, remaining, retry_after, reset_after, at, period, reason } }
	end
end

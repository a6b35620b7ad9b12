-- Twin of fixed_window.rs. State: the window's start, and the units used.
ALGORITHMS[FIXED_WINDOW] = function(op, cost, charged_at, count, period, grain)
	local function expiry(start, used)
		if used == 0 or used > MAX_USED then
			return 0
		end
		return start + period
	end

	local function apply(t, times, start, used)
		if not start then
			start, used = t - t % grain, 0
		end
		if op == REFUND then
			if charged_at > 0 and (charged_at <= start or charged_at > start + period) then
				return 1
			end
			if used <= cost then
				return 1, 0
			end
			used = used - cost
		else
			if op ~= RECORD and used + cost * times > count then
				times = how_many_fit(count - used, cost)
			end
			if times == 0 or op == PEEK then
				return times
			end
			used = used + cost * times
			if used > MAX_USED then
				used = MAX_USED
			end
		end
		return times, start + period, start, used, 0, 0
	end

	return packed(op, grain, expiry, apply)
end

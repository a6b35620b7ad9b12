-- Twin of sliding_counter.rs. State: the time of the last write, and the counts of the window
-- before it and of its own.
ALGORITHMS[SLIDING_COUNTER] = function(op, cost, charged_at, count, period)
	local function expiry(written_at, previous, current)
		if previous > MAX_USED or current > MAX_USED or previous + current == 0 then
			return 0
		end
		local gone_at, used = written_at - written_at % period + period, previous
		if current > 0 then
			gone_at, used = gone_at + period, current
		end
		-- The count weighs less than one unit while it covers at most (period - 1) // used.
		local expires = gone_at - (period - 1 - (period - 1) % used) / used
		return expires > written_at and expires or 0
	end

	local function apply(t, times, written_at, previous, current)
		local start = t - t % period
		if not written_at then
			previous, current = 0, 0
		elseif written_at < start then
			previous, current = current, 0
		end
		if op == REFUND then
			local from_current, from_previous = cost, cost > current and cost - current or 0
			if charged_at > 0 then
				local window = charged_at - 1 - (charged_at - 1) % period
				from_current, from_previous = window == start and cost or 0, window + period == start and cost or 0
			end
			current, previous = math.max(current - from_current, 0), math.max(previous - from_previous, 0)
		else
			if op ~= RECORD and previous + current + cost * times > count then
				local room = count - current - mul_div(previous, start + period - t, period)
				if cost * times > room then
					times = how_many_fit(room, cost)
				end
			end
			if times == 0 or op == PEEK then
				return times
			end
			current = current + cost * times
			if current > MAX_USED then
				current = MAX_USED
			end
		end
		return times, expiry(t, previous, current), t, previous, current, 0
	end

	return packed(op, period, expiry, apply)
end

-- Twin of calendar_window.rs. State: the time of the window's first charge, the units used, and the
-- time from that charge to the window's end. Lua has no time zones, so the caller gives the edges
-- of two windows. If now is in neither, no step can be prepared.
ALGORITHMS[CALENDAR] = function(op, cost, charged_at, count, grain, first_edge, middle_edge, last_edge)
	if now < first_edge or now >= last_edge then
		return nil
	end

	local function expiry(first_charge, used, length)
		if used == 0 or used > MAX_USED or length > MAX_LENGTH then
			return 0
		end
		return first_charge + length
	end

	local function apply(t, times, first_charge, used, length)
		if not first_charge then
			first_charge, used, length = t, 0, (t < middle_edge and middle_edge or last_edge) - t
		end
		if op == REFUND then
			if charged_at > 0 and (charged_at <= first_charge or charged_at > first_charge + length) then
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
		return times, first_charge + length, first_charge, used, length, 0
	end

	return packed(op, grain, expiry, apply)
end

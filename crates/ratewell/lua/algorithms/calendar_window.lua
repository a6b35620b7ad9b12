-- Twin of calendar_window.rs. State: the time of the window's first charge, the units used, and the
-- time from that charge to the window's end. Lua has no time zones, so the caller gives the edges
-- of two windows. If now is in neither, no step can be prepared. `move` says what becomes of an open
-- window that ends elsewhere than at the next edge.
local KEEP_END, MOVE_END, SHOW_END = 0, 1, 2 -- luacheck: ignore MOVE_END

ALGORITHMS[CALENDAR] = function(op, cost, charged_at, count, grain, first_edge, middle_edge, last_edge, move)
	if now < first_edge or now >= last_edge then
		return nil
	end

	local function expiry(first_charge, used, length)
		if used == 0 or used > MAX_USED or length > MAX_LENGTH then
			return 0
		end
		return first_charge + length
	end

	local function apply(t, times, first_charge, used, length, flag)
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
			-- A spent quota is never charged again, so a denial must take its key's expiry away.
			local must_keep = times == 0 and flag == 0
			if (times == 0 or op == PEEK) and not must_keep then
				return times
			end
			used = used + cost * times
			if used > MAX_USED then
				used = MAX_USED
			end
		end
		return times, first_charge + length, first_charge, used, length, KEPT_FLAG
	end

	local step = packed(op, grain, expiry, apply)
	if move == KEEP_END or count == 0 then
		return step
	end
	local edge = now < middle_edge and middle_edge or last_edge
	return function(state, times)
		local first_charge, used, length, flag = unpack_struct(STATE, state)
		local ends = expiry(first_charge, used, length)
		if ends <= now or ends == edge or first_charge > now then
			return step(state, times)
		end
		first_charge = math.max(first_charge, edge - MAX_LENGTH)
		local moved = pack(STATE, first_charge, used, edge - first_charge, flag)
		local admitted, changed, expires = step(moved, times)
		return admitted, move ~= SHOW_END and (changed or moved) or nil, expires, false, now
	end
end

-- Twin of sliding_slices.rs. State: the time of the last write, the total of all slices, and the
-- time and units of the newest slice. The tail has the older slices. So most charges change only
-- the four numbers, in place, and expired slices are dropped only when the tail is written.
local TAIL = STATE_BYTES + 1
local NEWEST = TAIL - SLICE_BYTES

-- A state's list, from the slice at a position on.
local function list_of(state, first)
	return sub(state, first) .. sub(state, NEWEST, STATE_BYTES)
end

local function state_of(list, written_at, total)
	if list == "" then
		return EMPTY
	end
	return pack(SLICE, written_at, total) .. sub(list, -SLICE_BYTES) .. sub(list, 1, -SLICE_BYTES - 1)
end

local function shifted_back(state, by)
	local written_at, total = unpack_struct(STATE, state)
	local list = list_of(state, TAIL):gsub(string.rep(".", SLICE_BYTES), function(slice)
		local time, units = unpack_struct(SLICE, slice)
		return pack(SLICE, math.max(time - by, 0), units)
	end)
	return state_of(list, written_at - by, total)
end

-- The time of the last slice that must expire, for the usage to fall to `room`. It is looked for
-- from whichever end is nearer.
local function last_to_go(state, first, used, room, newest, newest_units)
	if room < used - room then
		local time, kept, at = newest, newest_units, #state + 1
		while kept <= room and at > first do
			at = at - SLICE_BYTES
			local units
			time, units = unpack_struct(SLICE, state, at)
			kept = kept + units
		end
		return time
	end
	for at = first, #state, SLICE_BYTES do
		local time, units = unpack_struct(SLICE, state, at)
		used = used - units
		if used <= room then
			return time
		end
	end
	return newest
end

ALGORITHMS[SLIDING_SLICES] = function(op, cost, charged_at, count, period, grain, delay)
	local can_deny, charges = op == CHECK or op == PEEK, op == CHECK or op == RECORD

	return function(state, times, key)
		local is_stored, changed, in_place = state ~= EMPTY, nil, false
		if not is_stored then
			local list, total = former_slices(key, period, grain)
			state = state_of(list, now, total)
		end

		-- `first` is the position of the oldest slice that has not expired.
		local t, used, first, written_at, total, newest, newest_units = now, 0, TAIL
		if state ~= EMPTY then
			written_at, total, newest, newest_units = unpack_struct(STATE, state)
			local is_unreadable = written_at > MAX_TIME or newest_units > total or #state % SLICE_BYTES > 0
			if op == RESET or newest + period <= now or is_unreadable then
				changed, newest = EMPTY, nil
			elseif written_at > now then
				local back = clock_step(written_at, grain)
				t, newest = written_at - back, newest - back
				if back > 0 then
					state = shifted_back(state, back)
					changed = state
				end
			end
		end
		if newest then
			used = total
			while first < #state do
				local time, units = unpack_struct(SLICE, state, first)
				if time + period > t or units > used then
					break
				end
				used, first = used - units, first + SLICE_BYTES
			end
		end

		local admitted = times
		if can_deny and used + cost * times > count then
			admitted = how_many_fit(count - used, cost)
		end
		local list
		if charges and admitted > 0 and used < MAX_USED then
			local units, time = cost * admitted, t + delay
			if used + units > MAX_USED then
				units = MAX_USED - used
			end
			local start = time - time % grain
			used = used + units
			if not newest then
				newest, newest_units = time, units
				state = pack(STATE, t, used, newest, newest_units)
				changed = state
			elseif newest < start then
				state = pack(STATE, t, used, time, units) .. sub(state, first) .. sub(state, NEWEST, STATE_BYTES)
				changed, first, newest, newest_units = state, TAIL, time, units
			elseif newest < start + grain and is_stored and not changed then
				newest, newest_units = newest > time and newest or time, newest_units + units
				changed, in_place = pack(STATE, t, total + units, newest, newest_units), true
			else
				list = add_to_slices(list_of(state, first), time, units, grain)
			end
		elseif op == REFUND and newest then
			local taken
			if charged_at > 0 then
				list, taken = take_from_slices(list_of(state, first), charged_at - 1, cost, grain)
			else
				list, taken = take_newest_slices(list_of(state, first), t, cost, grain)
			end
			used = list == "" and 0 or math.max(used - taken, 0)
		end
		if list then
			state = state_of(list, t, used)
			changed, first, newest, newest_units = state, TAIL, select(3, unpack_struct(STATE, state))
		end
		if changed and not is_stored then
			forget_former_slices(key)
		end

		local retry_after = 0
		if admitted < times and cost <= count then
			retry_after = last_to_go(state, first, used, count - cost, newest, newest_units) + period - now
		end
		if used == 0 then
			readings[#readings + 1] = pack(READING, admitted, 0, 0, 0, t)
			return admitted, changed and EMPTY
		end
		readings[#readings + 1] = pack(READING, admitted, used, retry_after, newest + period - now, t)
		-- The key lasts as if the charge were at its slice's end, so that a change in place can
		-- leave the expiry alone.
		return admitted, changed, newest - newest % grain + grain + period, in_place
	end
end

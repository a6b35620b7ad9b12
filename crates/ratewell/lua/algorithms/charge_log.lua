-- Twin of charge_log.rs. A charge log is too big to send whole, so this works on the key itself and
-- reports a reading. The key is a list. Element 0 is (offset, base); each later one is (time +
-- offset, running total). A clock step changes only the offset. Totals wrap at 2^52.
ALGORITHMS[CHARGE_LOG] = function(op, cost, charged_at, count, period, max_entries, max_rewrites)
	local ENTRY, WRAP = ">I7I7", 2 ^ 52
	local key, seen, offset

	local function decode(raw)
		local time, total = unpack_struct(ENTRY, raw)
		assert(#raw == 14 and time < 2 ^ 53 and total < WRAP)
		return time, total
	end

	-- The time and total of the element at a list index, or nothing past the end.
	local function entry(index)
		local raw = seen[index + 1]
		if raw == nil then
			raw = call("LINDEX", key, index)
			seen[index + 1] = raw
		end
		if not raw then
			return
		end
		local time, total = decode(raw)
		return time - offset, total
	end

	-- Finds the first entry from `start` on whose time is at least `goal`. Given a base, it
	-- compares the usage since that base instead of the time.
	local function search(start, goal, base)
		local low, high, stride = start, nil, 1
		while not high or low < high do
			local probe = high and (low + high - (low + high) % 2) / 2 or low + stride - 1
			local time, total = entry(probe)
			if not time or (base and (total - base) % WRAP or time) >= goal then
				high = probe
			else
				low = probe + 1
			end
			stride = stride * 2
		end
		return low
	end

	-- Each refund returns the usage that is left and the time of the newest entry. The list is
	-- already trimmed.
	local function refund_newest(base, used)
		if used <= cost then
			return 0
		end
		local last = search(1, used - cost, base)
		local time = entry(last)
		call("LSET", key, last, pack(ENTRY, time + offset, (base + used - cost) % WRAP))
		call("LTRIM", key, "0", last)
		return used - cost, time
	end

	-- Too many entries follow this one to rewrite their totals, so the refund is taken from the
	-- oldest usage instead.
	local function refund_far_entry(base, index, held, taken)
		local time, total = entry(index)
		if taken == held then
			time = entry(index + 1)
		else
			total = (total - taken) % WRAP
		end
		call("LSET", key, index, pack(ENTRY, time + offset, total))
		seen = {}
		local first_kept = search(1, taken + 1, base)
		call("LSET", key, first_kept - 1, pack(ENTRY, offset, (base + taken) % WRAP))
		call("LTRIM", key, first_kept - 1, "-1")
	end

	local function refund_entry(base, used, newest)
		local wanted = charged_at - 1
		local index = search(1, wanted + 1) - 1
		local time, total = entry(index)
		if index == 0 or time ~= wanted then
			return used, newest
		end
		local before_time, before_total = entry(index - 1)
		local held = (total - before_total) % WRAP
		local taken = math.min(cost, held)
		if entry(index + max_rewrites + 1) then
			refund_far_entry(base, index, held, taken)
			return used - taken, newest
		end
		local tail = call("LRANGE", key, taken == held and index + 1 or index, "-1")
		for i = 1, #tail do
			time, total = decode(tail[i])
			tail[i] = pack(ENTRY, time, (total - taken) % WRAP)
		end
		call("LTRIM", key, "0", index - 1)
		for i = 1, #tail, 1000 do
			call("RPUSH", key, unpack(tail, i, math.min(i + 999, #tail)))
		end
		return used - taken, #tail > 0 and newest or before_time
	end

	local function apply(times)
		seen = call("LRANGE", key, "0", "2")
		local t, base, used, first, newest, changed = now, 0, 0, 1, nil, false
		offset = 0
		if seen[1] then
			offset, base = decode(seen[1])
		end
		if seen[2] then
			local total
			newest, total = decode(seen[3] and call("LINDEX", key, "-1") or seen[2])
			newest = newest - offset
			if op == RESET or newest + period <= now then
				-- The header stays until the end of the call: a migrating slot refuses a key that
				-- was just deleted.
				call("LTRIM", key, "0", "0")
				newest, changed = nil, true
			else
				if newest > now then
					local back = clock_step(newest, 1)
					if back > 0 then
						offset, newest, changed = offset + back, newest - back, true
						call("LSET", key, "0", pack(ENTRY, offset, base))
					end
					t = newest
				end
				first = search(1, t - period + 1)
				if first > 1 then
					base = select(2, entry(first - 1))
				end
				used = (total - base) % WRAP
			end
		end

		local admitted = times
		if (op == CHECK or op == PEEK) and used + cost * times > count then
			admitted = how_many_fit(count - used, cost)
		end
		local charges = admitted > 0 and (op == CHECK or op == RECORD)
		if charges or (op == REFUND and newest) then
			if first > 1 then
				call("LSET", key, first - 1, pack(ENTRY, offset, base))
				call("LTRIM", key, first - 1, "-1")
			end
			if not charges then
				seen = {}
				used, newest = (charged_at > 0 and refund_entry or refund_newest)(base, used, newest)
				if used == 0 then
					call("LTRIM", key, "0", "0")
					newest = nil
				end
			elseif used < MAX_USED then
				local is_full = used >= max_entries and call("LLEN", key) > max_entries
				used = math.min(used + cost * admitted, MAX_USED)
				local raw = pack(ENTRY, t + offset, (base + used) % WRAP)
				if is_full or t == newest then
					call("LSET", key, "-1", raw)
				elseif seen[1] then
					call("RPUSH", key, raw)
				else
					call("RPUSH", key, pack(ENTRY, offset, base), raw)
				end
				newest = t
			end
			seen, first, changed = {}, 1, true
		end

		local retry_after = 0
		if admitted < times and cost <= count then
			retry_after = entry(search(first, used + cost - count, base)) + period - now
		end
		if changed and newest then
			call("PEXPIRE", key, lifetime(newest + period))
		end
		readings[#readings + 1] = pack(READING, admitted, used, retry_after, newest and newest + period - now or 0, t)
		if not changed then
			return admitted
		end
		return admitted, newest and WRITTEN or EMPTY
	end

	return function(_, times, key_number)
		key = KEYS[key_number]
		local ok, admitted, state = pcall(apply, times)
		if ok then
			return admitted, state
		end
		-- Only a key of another type, or a list that makes no sense, is replaced. Lua's own errors
		-- start with their line in the script.
		local fault = type(admitted) == "table" and admitted.err or tostring(admitted)
		local is_unreadable = fault:find("^user_script:%d") or fault:find("WRONGTYPE", 1, true)
		if not is_unreadable then
			error(fault, 0)
		end
		call("DEL", key)
		return apply(times)
	end
end

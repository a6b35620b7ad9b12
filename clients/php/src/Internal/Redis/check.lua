-- scripts/assemble-script makes this from crates/ratewell/lua/check.lua, which is the one to read.
local runs_when_full = false
if _VERSION ~= "Lua 5.1" then
	return redis.error_reply("UNSUPPORTED it has " .. _VERSION .. ", and they need Redis's Lua 5.1")
end
do
	local no_key = (KEYS[1] or "") .. " "
	local reply
	if runs_when_full then
		reply = redis.pcall("DEL", no_key)
	else
		reply = redis.pcall("SETRANGE", no_key, "0", "")
	end
	if type(reply) == "table" then
		for _, code in ipairs({ "OOM", "READONLY", "MISCONF", "NOREPLICAS" }) do
			local refusal = reply.err:match(code .. " [^\r\n]*")
			if refusal then
				return redis.error_reply(refusal)
			end
		end
	end
end
local call, pack, unpack_struct, format = redis.call, struct.pack, struct.unpack, string.format
local sub, match = string.sub, string.match
local ALGORITHMS = {}
local states
local now, spare_life
local key_shards = 64
local readings, last_expiry, last_lifetime = {}, nil, nil
local function write(name, state, expires)
	if state == ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
		call("DEL", name)
	elseif state ~= (true) then
		call("PSETEX", name, assert(function(expires)
	if expires ~= last_expiry then
		last_expiry, last_lifetime = expires, format("%d", (expires - now + 999) / 1000 + spare_life)
	end
	return last_lifetime
end)(expires), state)
	end
end
if ARGV[1] ~= "" then
do
	local operation, seen = match(ARGV[1] or "", "^(.*) seen=(%S*)$")
	if seen and KEYS[1] then
		local number, written_at = match(call("LINDEX", table.remove(KEYS), "-1") or "", "^(%d+) (%d+)")
		if seen ~= (number and number .. "," .. written_at or "") then
			return redis.error_reply("STALE the overrides have changed")
		end
		ARGV[1] = operation
	end
end
end
local steps = ARGV[2]
local given_time
given_time, key_shards = unpack_struct(("<dd"), steps)
assert(function(given)
	if given > 0 then
		now, spare_life = given, 3600000
	else
		local time = call("TIME")
		now, spare_life = time[1] * 1000000 + time[2], 0
	end
end)(given_time)
local latest_account, finish
local ended_keys
local results, has_room, key_count = "", true, #KEYS
for turn = 1, 2 * key_count - 1 do
	local place = (turn - 1) % key_count + 1
	local operation = turn >= key_count and has_room and (1) or (2)
	local kind, arguments_at = unpack_struct("<d", steps, 1 + (16) + (place - 1) * (88))
	if kind == (1) and not ALGORITHMS[kind] then
ALGORITHMS[(1)] = function(op, cost_ticks, cost_rest, full_ticks, full_rest, drain, tick, max_ticks)
	local function expiry(anchor, ticks, rest, writer)
		if rest >= writer or writer > (1e15) or ticks > max_ticks or ticks + rest == 0 then
			return 0
		end
		return anchor + (rest > 0 and ticks + 1 or ticks) * tick
	end
	local function apply(t, times, anchor, ticks, rest, writer)
		if anchor then
			if writer ~= drain then
				ticks, rest = assert(function(ticks, rest, writer, drain, max_ticks)
	local whole, left = assert(function(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end)(ticks, writer, drain)
	local carry, over = assert(function(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end)(1, rest + left, drain)
	if whole + carry >= max_ticks then
		return max_ticks, 0
	end
	return whole + carry, over
end)(ticks, rest, writer, drain, max_ticks)
			end
			local elapsed = t - anchor
			elapsed = elapsed - elapsed % tick
			anchor, ticks = anchor + elapsed, ticks - elapsed / tick
		end
		if not anchor or ticks < 0 or ticks + rest == 0 then
			anchor, ticks, rest = t, 0, 0
		end
		local admitted = 0
		if op == (4) then
			ticks, rest = ticks - cost_ticks, rest - cost_rest
			if rest < 0 then
				ticks, rest = ticks - 1, rest + drain
			end
			if ticks < 0 or ticks + rest == 0 then
				return 1, 0
			end
		else
			repeat
				local new_ticks, new_rest = ticks + cost_ticks, rest + cost_rest
				if new_rest >= drain then
					new_ticks, new_rest = new_ticks + 1, new_rest - drain
				end
				if op ~= (3) and (new_ticks > full_ticks or (new_ticks == full_ticks and new_rest > full_rest)) then
					break
				end
				admitted, ticks, rest = admitted + 1, new_ticks, new_rest
			until admitted == times
			if admitted == 0 or op == (2) then
				return admitted
			end
			if ticks >= max_ticks then
				ticks, rest = max_ticks, 0
			end
		end
		return admitted, anchor + (rest > 0 and ticks + 1 or ticks) * tick, anchor, ticks, rest, drain
	end
	return assert(function(op, grain, expiry, apply)
	local only_looks = op == (0) or op == (5)
	return function(state, times)
		local t, flag, changed, expires, stamp, second, third, fourth = now, (2 ^ 52)
		if state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
			stamp, second, third, fourth = unpack_struct((">I7I7I7I7"), state)
			local is_format_1 = fourth < (2 ^ 52)
			fourth = fourth % (2 ^ 52)
			expires = expiry(stamp, second, third, fourth)
			if expires <= now or stamp > (5e15) or op == (5) then
				changed, stamp = ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil
			else
				flag = is_format_1 and 0 or flag
				if stamp > now then
					local back = assert(function(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end)(stamp, grain)
					t, expires = stamp - back, expires - back
					if back > 0 then
						changed, stamp = pack((">I7I7I7I7"), t, second, third, fourth + flag), t
					end
				end
			end
		end
		if only_looks then
			return 1, changed, expires, false, t
		end
		local old_fourth = fourth
		local admitted, new_expires
		admitted, new_expires, stamp, second, third, fourth = apply(t, times, stamp, second, third, fourth)
		if not new_expires then
			return admitted, changed, expires, false, t
		end
		if new_expires == 0 then
			return admitted, state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") and ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil, false, t
		end
		local numbers = pack((">I7I7I7I7"), stamp, second, third, fourth + flag)
		if changed or fourth ~= old_fourth then
			return admitted, numbers, new_expires, false, t
		elseif new_expires == expires then
			return admitted, numbers, new_expires, true, t
		end
		return admitted, assert(function(numbers, state)
	return #state > #numbers and numbers .. sub(state, #numbers + 1) or numbers
end)(numbers, state), new_expires, false, t
	end
end)(op, 1, expiry, apply)
end
	elseif kind == (2) and not ALGORITHMS[kind] then
ALGORITHMS[(2)] = function(op, cost, charged_at, count, period, grain)
	local function expiry(start, used)
		if used == 0 or used > (1e15) then
			return 0
		end
		return start + period
	end
	local function apply(t, times, start, used)
		if not start then
			start, used = t - t % grain, 0
		end
		if op == (4) then
			if charged_at > 0 and (charged_at <= start or charged_at > start + period) then
				return 1
			end
			if used <= cost then
				return 1, 0
			end
			used = used - cost
		else
			if op ~= (3) and used + cost * times > count then
				times = assert(function(room, cost)
	return room < cost and 0 or (room - room % cost) / cost
end)(count - used, cost)
			end
			if times == 0 or op == (2) then
				return times
			end
			used = used + cost * times
			if used > (1e15) then
				used = (1e15)
			end
		end
		return times, start + period, start, used, 0, 0
	end
	return assert(function(op, grain, expiry, apply)
	local only_looks = op == (0) or op == (5)
	return function(state, times)
		local t, flag, changed, expires, stamp, second, third, fourth = now, (2 ^ 52)
		if state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
			stamp, second, third, fourth = unpack_struct((">I7I7I7I7"), state)
			local is_format_1 = fourth < (2 ^ 52)
			fourth = fourth % (2 ^ 52)
			expires = expiry(stamp, second, third, fourth)
			if expires <= now or stamp > (5e15) or op == (5) then
				changed, stamp = ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil
			else
				flag = is_format_1 and 0 or flag
				if stamp > now then
					local back = assert(function(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end)(stamp, grain)
					t, expires = stamp - back, expires - back
					if back > 0 then
						changed, stamp = pack((">I7I7I7I7"), t, second, third, fourth + flag), t
					end
				end
			end
		end
		if only_looks then
			return 1, changed, expires, false, t
		end
		local old_fourth = fourth
		local admitted, new_expires
		admitted, new_expires, stamp, second, third, fourth = apply(t, times, stamp, second, third, fourth)
		if not new_expires then
			return admitted, changed, expires, false, t
		end
		if new_expires == 0 then
			return admitted, state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") and ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil, false, t
		end
		local numbers = pack((">I7I7I7I7"), stamp, second, third, fourth + flag)
		if changed or fourth ~= old_fourth then
			return admitted, numbers, new_expires, false, t
		elseif new_expires == expires then
			return admitted, numbers, new_expires, true, t
		end
		return admitted, assert(function(numbers, state)
	return #state > #numbers and numbers .. sub(state, #numbers + 1) or numbers
end)(numbers, state), new_expires, false, t
	end
end)(op, grain, expiry, apply)
end
	elseif kind == (10) and not ALGORITHMS[kind] then
local former_by_key = {}
ALGORITHMS[(10)] = function(op, cost, charged_at, count, period, grain, delay)
	local can_deny, charges = op == (1) or op == (2), op == (1) or op == (3)
	return function(state, times, key)
		local is_stored, changed, in_place = state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil, false
		if not is_stored then
			local list, total = assert(function(key, period, grain)
	local former = former_by_key[key]
	if not former then
		former = { list = "", used = 0 }
		former_by_key[key] = former
		local log = redis.pcall("LRANGE", KEYS[key], "0", "-1")
		if log[1] and #table.concat(log) == 14 * #log then
			former.list, former.used = assert(function(log, grain)
	local slices, used = {}, 0
	local offset, before = unpack_struct(">I7I7", log[1])
	for at = 2, #log do
		local start, total = unpack_struct(">I7I7", log[at])
		local time, units = start - offset + grain - 1, (total - before) % 2 ^ 52
		slices[at - 1], used, before = pack(">I7I7", time, units), used + units, total
	end
	return table.concat(slices), used
end)(log, grain)
		else
			local name = assert(function(name)
	local head, period, ending = match(name, "^([^}]*}:[^/]*=)ss(/[^/]+)/60([:#].*)")
	if head then
		return head .. "lb" .. period .. ending
	end
	local count
	head, count, period, ending = match(name, "^([^}]*}:[^/]*)ss(/%d+)(/[^/]+)/60([/:#].*)")
	return head and head .. "lb" .. count .. period .. count .. ending
end)(KEYS[key])
			local units, time = 0, nil
			if name then
				units, time = assert(function(name, period)
	local anchor, ticks, rest, drain = assert(function(name)
	local reply = redis.pcall("MGET", name)
	if reply[1] and #reply[1] == (28) then
		local stamp, second, third, fourth = unpack_struct((">I7I7I7I7"), reply[1])
		if fourth < (2 ^ 52) and stamp <= (5e15) then
			return stamp, second, third, fourth
		end
	end
end)(name)
	if not anchor or rest >= drain or anchor + ticks < now then
		return 0
	end
	local left = ticks - math.max(now - anchor, 0)
	local units = assert(function(bucket, ticks, rest)
	local drain, ticks_per_period = bucket.drain, bucket.period / bucket.tick
	local drops = ticks * drain + rest
	if drops < 2 ^ 52 then
		return assert(function(a, b)
	local rest = a % b
	return (a - rest) / b + (rest > 0 and 1 or 0)
end)(drops, 1000 * ticks_per_period)
	end
	local fraction = drain % 1000
	local whole, whole_left = assert(function(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end)(ticks, (drain - fraction) / 1000, ticks_per_period)
	local of_whole, first_left = assert(function(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end)(whole_left, 1000, ticks_per_period)
	local of_fraction, second_left = assert(function(a, b, c)
	local product = a * b
	if product < 2 ^ 52 then
		local rest = product % c
		return (product - rest) / c, rest
	end
	local quotient, rest, step_rest = 0, 0, b % c
	local step = (b - step_rest) / c
	while a > 0 do
		local bit = a % 2
		quotient, rest = quotient + bit * step, rest + bit * step_rest
		if rest >= c then
			quotient, rest = quotient + 1, rest - c
		end
		a, step, step_rest = (a - bit) / 2, step * 2, step_rest * 2
		if step_rest >= c then
			step, step_rest = step + 1, step_rest - c
		end
	end
	return quotient, rest
end)(ticks, fraction, ticks_per_period)
	local thousandths = of_whole + of_fraction + assert(function(a, b)
	local rest = a % b
	return (a - rest) / b + (rest > 0 and 1 or 0)
end)(first_left + second_left + rest, ticks_per_period)
	return math.min(whole + assert(function(a, b)
	local rest = a % b
	return (a - rest) / b + (rest > 0 and 1 or 0)
end)(thousandths, 1000), (1e15))
end)({ period = period, tick = 1, drain = drain }, left, rest)
	return units, math.max(math.min(anchor, now), now + left + 1 - period)
end)(name, period)
			end
			if units > 0 then
				former.list, former.used, former.name = pack(">I7I7", time, units), units, name
			end
		end
	end
	return former.list, former.used
end)(key, period, grain)
			state = assert(function(list, written_at, total)
	if list == "" then
		return ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
	end
	return pack((">I7I7"), written_at, total) .. sub(list, -(14)) .. sub(list, 1, -(14) - 1)
end)(list, now, total)
		end
		local t, used, first, written_at, total, newest, newest_units = now, 0, ((28) + 1)
		if state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
			written_at, total, newest, newest_units = unpack_struct((">I7I7I7I7"), state)
			local is_unreadable = written_at > (5e15) or newest_units > total or #state % (14) > 0
			if op == (5) or newest + period <= now or is_unreadable then
				changed, newest = ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), nil
			elseif written_at > now then
				local back = assert(function(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end)(written_at, grain)
				t, newest = written_at - back, newest - back
				if back > 0 then
					state = assert(function(state, by)
	local written_at, total = unpack_struct((">I7I7I7I7"), state)
	local list = assert(function(state, first)
	return sub(state, first) .. sub(state, (((28) + 1) - (14)), (28))
end)(state, ((28) + 1)):gsub(string.rep(".", (14)), function(slice)
		local time, units = unpack_struct((">I7I7"), slice)
		return pack((">I7I7"), math.max(time - by, 0), units)
	end)
	return assert(function(list, written_at, total)
	if list == "" then
		return ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
	end
	return pack((">I7I7"), written_at, total) .. sub(list, -(14)) .. sub(list, 1, -(14) - 1)
end)(list, written_at - by, total)
end)(state, back)
					changed = state
				end
			end
		end
		if newest then
			used = total
			while first < #state do
				local time, units = unpack_struct((">I7I7"), state, first)
				if time + period > t or units > used then
					break
				end
				used, first = used - units, first + (14)
			end
		end
		local admitted = times
		if can_deny and used + cost * times > count then
			admitted = assert(function(room, cost)
	return room < cost and 0 or (room - room % cost) / cost
end)(count - used, cost)
		end
		local list
		if charges and admitted > 0 and used < (1e15) then
			local units, time = cost * admitted, t + delay
			if used + units > (1e15) then
				units = (1e15) - used
			end
			local start = time - time % grain
			used = used + units
			if not newest then
				newest, newest_units = time, units
				state = pack((">I7I7I7I7"), t, used, newest, newest_units)
				changed = state
			elseif newest < start then
				state = pack((">I7I7I7I7"), t, used, time, units) .. sub(state, first) .. sub(state, (((28) + 1) - (14)), (28))
				changed, first, newest, newest_units = state, ((28) + 1), time, units
			elseif newest < start + grain and is_stored and not changed then
				newest, newest_units = newest > time and newest or time, newest_units + units
				changed, in_place = pack((">I7I7I7I7"), t, total + units, newest, newest_units), true
			else
				list = assert(function(list, time, units, grain)
	local at, found, held = assert(function(list, time, grain)
	local start = time - time % grain
	local low, high = 0, #list / (14)
	while low < high do
		local middle = (low + high - (low + high) % 2) / 2
		if unpack_struct((">I7I7"), list, 1 + middle * (14)) < start then
			low = middle + 1
		else
			high = middle
		end
	end
	local at = 1 + low * (14)
	if at < #list then
		local found, units = unpack_struct((">I7I7"), list, at)
		if found < start + grain then
			return at, found, units
		end
	end
	return at
end)(list, time, grain)
	if not found then
		return sub(list, 1, at - 1) .. pack((">I7I7"), time, units) .. sub(list, at)
	end
	return sub(list, 1, at - 1) .. pack((">I7I7"), math.max(found, time), held + units) .. sub(list, at + (14))
end)(assert(function(state, first)
	return sub(state, first) .. sub(state, (((28) + 1) - (14)), (28))
end)(state, first), time, units, grain)
			end
		elseif op == (4) and newest then
			local taken
			if charged_at > 0 then
				list, taken = assert(function(list, time, units, grain)
	local at, found, held = assert(function(list, time, grain)
	local start = time - time % grain
	local low, high = 0, #list / (14)
	while low < high do
		local middle = (low + high - (low + high) % 2) / 2
		if unpack_struct((">I7I7"), list, 1 + middle * (14)) < start then
			low = middle + 1
		else
			high = middle
		end
	end
	local at = 1 + low * (14)
	if at < #list then
		local found, units = unpack_struct((">I7I7"), list, at)
		if found < start + grain then
			return at, found, units
		end
	end
	return at
end)(list, time, grain)
	if not found or found < time then
		return list, 0
	end
	local left = units < held and pack((">I7I7"), found, held - units) or ""
	return sub(list, 1, at - 1) .. left .. sub(list, at + (14)), math.min(units, held)
end)(assert(function(state, first)
	return sub(state, first) .. sub(state, (((28) + 1) - (14)), (28))
end)(state, first), charged_at - 1, cost, grain)
			else
				list, taken = assert(function(list, t, units, grain)
	local at, found = assert(function(list, time, grain)
	local start = time - time % grain
	local low, high = 0, #list / (14)
	while low < high do
		local middle = (low + high - (low + high) % 2) / 2
		if unpack_struct((">I7I7"), list, 1 + middle * (14)) < start then
			low = middle + 1
		else
			high = middle
		end
	end
	local at = 1 + low * (14)
	if at < #list then
		local found, units = unpack_struct((">I7I7"), list, at)
		if found < start + grain then
			return at, found, units
		end
	end
	return at
end)(list, t, grain)
	local later = found and at + (14) or at
	local first_taken, left, taken = later, "", 0
	while first_taken > 1 and taken < units do
		first_taken = first_taken - (14)
		local time, held = unpack_struct((">I7I7"), list, first_taken)
		if taken + held > units then
			left = pack((">I7I7"), time, taken + held - units)
		end
		taken = math.min(taken + held, units)
	end
	return sub(list, 1, first_taken - 1) .. left .. sub(list, later), taken
end)(assert(function(state, first)
	return sub(state, first) .. sub(state, (((28) + 1) - (14)), (28))
end)(state, first), t, cost, grain)
			end
			used = list == "" and 0 or math.max(used - taken, 0)
		end
		if list then
			state = assert(function(list, written_at, total)
	if list == "" then
		return ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
	end
	return pack((">I7I7"), written_at, total) .. sub(list, -(14)) .. sub(list, 1, -(14) - 1)
end)(list, t, used)
			changed, first, newest, newest_units = state, ((28) + 1), select(3, unpack_struct((">I7I7I7I7"), state))
		end
		if changed and not is_stored then
			assert(function(key)
	local former = former_by_key[key]
	if former.name then
		assert(function(name)
	local fourth = select(4, assert(function(name)
	local reply = redis.pcall("MGET", name)
	if reply[1] and #reply[1] == (28) then
		local stamp, second, third, fourth = unpack_struct((">I7I7I7I7"), reply[1])
		if fourth < (2 ^ 52) and stamp <= (5e15) then
			return stamp, second, third, fourth
		end
	end
end)(name))
	if fourth then
		call("SETRANGE", name, (28) - 7, pack(">I7", fourth + (2 ^ 52)))
	end
end)(former.name)
	end
	former.list, former.used, former.name = "", 0, nil
end)(key)
		end
		local retry_after = 0
		if admitted < times and cost <= count then
			retry_after = assert(function(state, first, used, room, newest, newest_units)
	if room < used - room then
		local time, kept, at = newest, newest_units, #state + 1
		while kept <= room and at > first do
			at = at - (14)
			local units
			time, units = unpack_struct((">I7I7"), state, at)
			kept = kept + units
		end
		return time
	end
	for at = first, #state, (14) do
		local time, units = unpack_struct((">I7I7"), state, at)
		used = used - units
		if used <= room then
			return time
		end
	end
	return newest
end)(state, first, used, count - cost, newest, newest_units) + period - now
		end
		if used == 0 then
			readings[#readings + 1] = pack((">I7I7I7I7I7"), admitted, 0, 0, 0, t)
			return admitted, changed and ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
		end
		readings[#readings + 1] = pack((">I7I7I7I7I7"), admitted, used, retry_after, newest + period - now, t)
		return admitted, changed, newest - newest % grain + grain + period, in_place
	end
end
	elseif kind == (5) and not ALGORITHMS[kind] then
local most_kept_keys = 2 ^ 20
local last_kept_head
local sizes = {}
local write_with_expiry = write
write = function(name, state, expires, is_new)
	if state == ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
		write_with_expiry(name, state)
		local head, member = assert(function(name)
	return match(name, "^([^}]*}:)(.*)")
end)(name)
		if head then
			redis.pcall("ZREM", head .. ("kept"), member)
			sizes[head .. ("kept")] = nil
		end
	elseif state == (true) or not assert(function(state)
	return string.byte(state, 22) % 16 >= 8
end)(state) then
		write_with_expiry(name, state, expires)
	elseif not assert(function(name, state, expires, is_new)
	local head, member = assert(function(name)
	return match(name, "^([^}]*}:)(.*)")
end)(name)
	local index = head and head .. ("kept")
	local size = sizes[index] or index and redis.pcall("ZCARD", index)
	if type(size) ~= "number" then
		return false
	end
	last_kept_head = head
	if size >= most_kept_keys / key_shards and type(redis.pcall("ZSCORE", index, member)) ~= "string" then
		return false
	end
	if (size == 0 or not is_new) and not assert(function(command, head, name)
	local reply = redis.pcall(command, name, head .. ("never-written"))
	return type(reply) ~= "table" or not reply.err
end)("DEL", head, name) then
		return false
	end
	local added = redis.pcall("ZADD", index, format("%d", expires), member)
	if type(added) ~= "number" then
		return false
	end
	sizes[index] = size + added
	return type(redis.pcall("SETRANGE", name, "0", state)) == "number"
end)(name, state, expires, is_new) then
		local first, second, third, fourth = unpack_struct((">I7I7I7I7"), state)
		write_with_expiry(name, assert(function(numbers, state)
	return #state > #numbers and numbers .. sub(state, #numbers + 1) or numbers
end)(pack((">I7I7I7I7"), first, second, third, fourth - (2 ^ 51)), state), expires)
	end
end
local Account = {}
function Account.quota_from(_, _, count, grain, first, middle, last, _, overage, keep)
	return { count = count, grain = grain, first = first, middle = middle, last = last, overage = overage, keep = keep }
end
function Account.retention(keep, grain)
	return keep > 0 and math.min(keep * (grain + grain / 30) + (86400e6) / 12, (36500 * (86400e6))) or 0
end
function Account.edges_at(quota, time)
	if time >= quota.first and time < quota.middle then
		return quota.first, quota.middle
	elseif time >= quota.middle and time < quota.last then
		return quota.middle, quota.last
	end
end
function Account.past_of(account)
	return account.past or sub(account.state, (63) + account.handle_bytes + 1)
end
function Account.set_past(account, past)
	account.past = sub(past, 1, account.keep * (35))
end
function Account.packed_window(window)
	return window.used > 0 and pack((">I7I7I7I7I7"), window.from, window.to, window.used, window.overage, window.credits_used)
		or ""
end
function Account.last_closed(account)
	local past, at = account.past, 1
	if not past then
		past, at = account.state, (63) + account.handle_bytes + 1
	end
	return #past > at and unpack_struct(">I7", past, at + 7) or 0
end
function Account.end_of(account, quota)
	if account.credits > 0 then
		return (9e15)
	end
	local last = account.used > 0 and account.to or Account.last_closed(account)
	return last > 0 and last + Account.retention(account.keep, quota.grain) or 0
end
function Account.forget_open_window(account)
	account.used, account.overage, account.credits_used, account.is_changed = 0, 0, 0, true
end
function Account.head_of(account)
	return pack(
		(">I7I7I7I7I7I7I7I7I7"),
		account.first_charge,
		account.used,
		account.to - account.first_charge,
		(2 ^ 52) + (2 ^ 51) + account.keep,
		account.from,
		account.overage,
		account.credits_used,
		account.credits,
		account.handle_bytes
	)
end
function Account.read(state, quota)
	local first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes
	if #state >= (63) then
		first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes =
			unpack_struct((">I7I7I7I7I7I7I7I7I7"), state)
	else
		first_charge, used, length = unpack_struct((">I7I7I7I7"), state)
		flags, from, overage, credits_used, credits, handle_bytes = used > 0 and 1 or 0, first_charge, 0, 0, 0, 0
		local start, ends = Account.edges_at(quota, first_charge)
		from = ends == first_charge + length and start or from
	end
	local account = {
		state = state,
		first_charge = first_charge,
		from = from,
		to = first_charge + length,
		used = used,
		overage = overage,
		credits_used = credits_used,
		credits = credits,
		keep = flags % (2 ^ 51),
		handle_bytes = handle_bytes,
		is_kept = flags % (2 ^ 52) >= (2 ^ 51),
		is_changed = false,
		ends = 0,
	}
	local past_bytes = math.max(#state - (63), 0) - handle_bytes
	local is_readable = first_charge <= (5e15)
		and length <= (4e13)
		and overage + credits_used <= used
		and math.max(used, credits) <= (1e15)
		and account.keep <= (400)
		and past_bytes >= 0
		and past_bytes % (35) == 0
	account.ends = is_readable and Account.end_of(account, quota) or 0
	if account.ends <= now and state ~= ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") then
		account = Account.read(("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), quota)
		account.is_changed = true
	elseif used > 0 and account.to <= now then
		Account.set_past(account, Account.packed_window(account) .. Account.past_of(account))
		Account.forget_open_window(account)
	end
	return account
end
function Account.write(account, quota, handle)
	if not account.is_changed then
		return
	end
	local ends = Account.end_of(account, quota)
	if ends <= now then
		return ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
	elseif account.is_kept and ends == account.ends and not account.past and not handle then
		return Account.head_of(account), ends, true
	end
	local past = Account.past_of(account)
	handle = handle or sub(account.state, (63) + 1, (63) + account.handle_bytes)
	account.handle_bytes = #handle
	return Account.head_of(account) .. handle .. past, ends, false
end
function Account.open_window(account, time, from, to)
	account.first_charge, account.from, account.to =
		time, math.min(math.max(from, Account.last_closed(account)), time), to
end
function Account.room_in(window, quota)
	return math.max(quota.count - (window.used - window.overage - window.credits_used), 0)
end
function Account.spend(account, window, quota, units)
	units = math.min(units, (1e15) - window.used)
	local beyond = units - Account.room_in(window, quota)
	if beyond > 0 then
		local credits = math.min(beyond, account.credits)
		account.credits, window.credits_used = account.credits - credits, window.credits_used + credits
		window.overage = window.overage + (quota.overage > 0 and beyond - credits or 0)
	end
	window.used, account.keep, account.is_changed = window.used + units, math.max(account.keep, quota.keep), true
end
function Account.give_back(account, window, units)
	units = math.min(units, window.used)
	local overage = math.min(units, window.overage)
	local credits = math.min(units - overage, window.credits_used)
	window.used, window.overage = window.used - units, window.overage - overage
	window.credits_used, account.credits = window.credits_used - credits, math.min(account.credits + credits, (1e15))
	account.is_changed = account.is_changed or units > 0
	return units
end
function Account.closed_window_at(account, past, time)
	local gap_ends = account.used > 0 and account.from or (9e15)
	for at = 1, #past, (35) do
		local from, to, used, overage, credits_used = unpack_struct((">I7I7I7I7I7"), past, at)
		if time >= to then
			return { from = to, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, at
		elseif time >= from then
			return { from = from, to = to, used = used, overage = overage, credits_used = credits_used }, at
		end
		gap_ends = from
	end
	return { from = 0, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, #past + 1
end
function Account.refund_at(account, time, units)
	if account.used > 0 and time >= account.first_charge then
		return time < account.to and Account.give_back(account, account, units) or 0
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	units = Account.give_back(account, window, units)
	if units > 0 then
		Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + (35)))
	end
	return units
end
function Account.charge_closed_window(account, quota, time, units)
	if account.used > 0 and time >= account.from then
		return false
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	local replaced = window.used > 0 and (35) or 0
	if window.used == 0 then
		local from, to = Account.edges_at(quota, time)
		local keep = math.max(account.keep, quota.keep)
		if not to or to > now or to + Account.retention(keep, quota.grain) <= now or at > keep * (35) then
			return false
		end
		window.from, window.to = math.max(window.from, from), math.min(window.to, to)
	end
	Account.spend(account, window, quota, units)
	Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + replaced))
	return true
end
		local function report_account(_, reported)
			latest_account = reported
		end
		local function handle_of(number)
			return ARGV[2 + number] ~= "" and ARGV[2 + number] or nil
		end
ALGORITHMS[(5)] = function(op, cost, charged_at, ...)
	local quota, move = Account.quota_from(cost, charged_at, ...), select(6, ...)
	local start, edge = Account.edges_at(quota, now)
	if not edge then
		return nil
	end
	local function charge_now(account, t, units)
		if account.used == 0 then
			Account.open_window(account, t, start, edge)
		end
		Account.spend(account, account, quota, units)
	end
	local function apply(account, t, times)
		if op == (4) and charged_at > 0 then
			Account.refund_at(account, charged_at - 1, cost)
		elseif op == (4) then
			Account.give_back(account, account, cost)
		elseif op == (3) then
			if charged_at == 0 or not Account.charge_closed_window(account, quota, charged_at - 1, cost) then
				charge_now(account, t, cost * times)
			end
		elseif op == (1) or op == (2) then
			local room = Account.room_in(account, quota)
				+ account.credits
				+ math.max(quota.overage - account.overage, 0)
			if cost * times > room then
				times = assert(function(room, cost)
	return room < cost and 0 or (room - room % cost) / cost
end)(room, cost)
			end
			if times > 0 and op == (1) then
				charge_now(account, t, cost * times)
			elseif times == 0 and account.ends > 0 and not account.is_kept then
				account.is_changed = true
			end
		end
		return times
	end
	local quick_check = op == (1) and cost > 0 and Account.quick_check
	quick_check = quick_check and quick_check(quota, cost, move ~= (0) and edge)
	return function(state, times, key)
		if quick_check then
			local head, expires = quick_check(state, times, key)
			if head then
				return times, head, expires, true, now, false
			end
		end
		local account, t, is_moved = Account.read(state, quota), now, false
		report_account(key, account, charged_at > 0 and (account.used == 0 or charged_at <= account.first_charge))
		if op == (5) and account.used > 0 then
			Account.forget_open_window(account)
		elseif account.used > 0 and account.first_charge > now then
			local back = assert(function(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end)(account.first_charge, quota.grain)
			t, account.from, account.to =
				account.first_charge - back, math.max(account.from - back, 0), account.to - back
			account.first_charge, account.is_changed = t, account.is_changed or back > 0
		elseif account.used > 0 and move ~= (0) and account.to ~= edge then
			account.first_charge, account.to, is_moved = math.max(account.first_charge, edge - (4e13)), edge, true
			account.is_changed = account.is_changed or move == (1)
		end
		local admitted = apply(account, t, times)
		local can_never_fit = cost > quota.count + account.credits + quota.overage
		if move == (2) and is_moved then
			return admitted, nil, nil, false, t, can_never_fit
		end
		local handle = account.is_changed and account.handle_bytes == 0 and handle_of(key) or nil
		local new_state, expires, in_place = Account.write(account, quota, handle)
		return admitted, new_state, expires, in_place, t, can_never_fit
	end
end
		finish = assert(function()
	if last_kept_head then
		assert(function(head, most)
	local index = head .. ("kept")
	local ended = redis.pcall("ZCOUNT", index, "-inf", format("%d", now))
	if type(ended) ~= "number" or ended == 0 or not assert(function(command, head, name)
	local reply = redis.pcall(command, name, head .. ("never-written"))
	return type(reply) ~= "table" or not reply.err
end)("MGET", head, index) then
		return 0
	end
	local last = math.min(ended, most) - 1
	for _, member in ipairs(call("ZRANGE", index, "0", last)) do
		if assert(function(state)
	return string.byte(state, 22) % 16 >= 8
end)(assert(function(name)
	local state = call("MGET", name)[1]
	return state and #state >= (28) and state or ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
end)(head .. member)) then
			call("DEL", head .. member)
		end
	end
	return call("ZREMRANGEBYRANK", index, "0", last)
end)(last_kept_head, 4)
	end
end)
	end
	local step = ALGORITHMS[kind](operation, unpack_struct(("<dddddddddd"), steps, arguments_at))
	if not step then
		return redis.error_reply(format("ERR ratewell: WRONG_TIME %d: edges must span Redis's time", now))
	end
	local state = assert(function(name)
	local state = call("MGET", name)[1]
	return state and #state >= (28) and state or ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")
end)(KEYS[place])
	local admitted, changed, expires, in_place, t = step(state, 1, place)
	if in_place then
		call("SETRANGE", KEYS[place], "0", changed)
	elseif changed == ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0") and turn < key_count then
		ended_keys = ended_keys or {}
		table.insert(ended_keys, KEYS[place])
	elseif changed then
		write(KEYS[place], changed, expires)
	end
	if kind == (10) then
		local _, used, retry_after, reset_after, at = unpack_struct((">I7I7I7I7I7"), readings[#readings])
		results = results .. pack(("<I8I8I8I8I8I8I8I8"), admitted, now, at, used, retry_after, reset_after, 0, 0)
	elseif kind == (5) then
		local it = latest_account
		results = results .. pack(("<I8I8I8I8I8I8I8I8"), admitted, now, t, it.to, it.used, it.overage, it.credits_used, it.credits)
	else
		results = results .. pack(("<I8I8I8I8I8I8I8I8"), admitted, now, t, expires or 0, unpack_struct((">I7I7I7I7"), changed or state))
	end
	has_room = has_room and admitted > 0
	if turn == key_count and not has_room then
		for _, name in ipairs(ended_keys or {}) do
			write(name, ("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"))
		end
		break
	end
end
if finish then
	finish()
end
return results

#!lua
-- Ratewell's portable script, which any language can call. spec/README.md describes its calls.
--   KEYS      For each item in turn: its usage, then its offences, pause and hold as needed.
--   ARGV[1]   The operation, with its options.
--   ARGV[2..] One item each: an algorithm, a rate, and options.
-- scripts/assemble-script puts it together from crates/ratewell/lua, so make changes there.
-- The first line makes Redis refuse it before it starts on a replica or when out of memory.

---- prelude.lua
-- What the algorithms need under either driver: the batch driver that Rust calls, or the portable
-- script's. Times are microseconds, and Lua's numbers are exact only below 2^53.
local call, pack, unpack_struct, format = redis.call, struct.pack, struct.unpack, string.format

-- The operations, the kinds of algorithm and the modes of an item have the same numbers in Rust.
local LOOK, CHECK, PEEK, RECORD, REFUND, RESET = 0, 1, 2, 3, 4, 5
local CLOSED, BUCKET, FIXED_WINDOW, SLIDING_COUNTER, CHARGE_LOG = 0, 1, 2, 3, 4
local CALENDAR, OFFENCES, LOCKOUT, PAUSE, SLOTS = 5, 6, 7, 8, 9
local ENFORCED, ANY_OF, SHADOW = 0, 1, 2
local MAX_USED, MAX_TIME, MAX_LENGTH = 1e15, 5e15, 4e13

-- Most states are four numbers, packed into a string.
local STATE, STATE_BYTES = ">I7I7I7I7", 28
-- EMPTY is the state of a key with no usage. WRITTEN stands for a list or a sorted set, which has
-- written itself.
local EMPTY, WRITTEN = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", true
-- Lists and sorted sets are too large to send back whole, so each step on one adds five figures to
-- `readings`.
local READING = ">I7I7I7I7I7"

-- Each algorithm adds a function here, under its kind. The function takes an operation, a cost and
-- a limit, and gives a prepared step: a function of a key's state, of how many times to apply it,
-- and of the key's number.
local ALGORITHMS = {}
-- The driver fills in each key's state, by its number.
local states

local now, spare_life

-- Sets `now` to the given time, or to Redis's clock for 0. Only tests give a time, and their keys
-- then get an hour more to live, since Redis expires them by its own clock.
local function read_clock(given)
	if given > 0 then
		now, spare_life = given, 3600000
	else
		local time = call("TIME")
		now, spare_life = time[1] * 1000000 + time[2], 0
	end
end

local readings, last_expiry, last_lifetime = {}, nil, nil

-- Milliseconds until a time, rounded up, as text. Formatting is slow, and new keys of one limit all
-- expire together.
local function lifetime(expires)
	if expires ~= last_expiry then
		last_expiry, last_lifetime = expires, format("%d", (expires - now + 999) / 1000 + spare_life)
	end
	return last_lifetime
end

local function write(name, state, expires)
	if state == EMPTY then
		call("DEL", name)
	elseif state ~= WRITTEN then
		call("PSETEX", name, lifetime(expires), state)
	end
end

-- After the clock was set back, a state can be stamped later than now. This gives how far to move
-- it back.
local function clock_step(stamp, grain)
	local lag = stamp - now
	return lag < 1000000 and 0 or lag - lag % grain
end

local function how_many_fit(room, cost)
	return room < cost and 0 or (room - room % cost) / cost
end

-- The quotient and remainder of a * b / c. Doubles are exact only below 2^53, so a larger product
-- is built up by doubling. A quotient past 2^53 is approximate.
local function mul_div(a, b, c)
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
end

-- Prepares a step for an algorithm whose state is four numbers, the first of which is its time
-- stamp. It mirrors Meter::apply in Rust.
--   `expiry(state...)` gives the time at which the state is clear, or 0 if it is unreadable.
--   `apply(t, times, state...)` gets no state for a fresh key. It gives how many of `times` equal
--   requests it admitted and, if the state changed, its expiry (0 for clear) and its numbers.
-- The step takes a packed state. It gives the number admitted, the new state if there is a change,
-- the expiry, whether the old state had that expiry too, and the time that the key is at.
local function packed(op, grain, expiry, apply)
	local only_looks = op == LOOK or op == RESET
	return function(state, times)
		local t, changed, expires, stamp, second, third, fourth = now
		if state ~= EMPTY then
			stamp, second, third, fourth = unpack_struct(STATE, state)
			expires = expiry(stamp, second, third, fourth)
			if expires <= now or stamp > MAX_TIME or op == RESET then
				changed, stamp = EMPTY, nil
			elseif stamp > now then
				local back = clock_step(stamp, grain)
				t, expires = stamp - back, expires - back
				if back > 0 then
					changed, stamp = pack(STATE, t, second, third, fourth), t
				end
			end
		end
		if only_looks then
			return 1, changed, expires, false, t
		end
		local admitted, new_expires
		admitted, new_expires, stamp, second, third, fourth = apply(t, times, stamp, second, third, fourth)
		if not new_expires then
			return admitted, changed, expires, false, t
		end
		if new_expires > 0 then
			return admitted,
				pack(STATE, stamp, second, third, fourth),
				new_expires,
				new_expires == expires and not changed,
				t
		end
		return admitted, state ~= EMPTY and EMPTY, nil, false, t
	end
end

---- algorithms/bucket.lua
-- Twin of bucket.rs. A level is `ticks * drain + rest` drops, which keeps every number below 2^53.
-- State: anchor, ticks, rest, and the drain of the limit that wrote it.

-- Converts a level that another limit wrote to this limit's ticks.
local function rescaled(ticks, rest, writer, drain, max_ticks)
	local whole, left = mul_div(ticks, writer, drain)
	local carry, over = mul_div(1, rest + left, drain)
	if whole + carry >= max_ticks then
		return max_ticks, 0
	end
	return whole + carry, over
end

ALGORITHMS[BUCKET] = function(op, cost_ticks, cost_rest, full_ticks, full_rest, drain, tick, max_ticks)
	local function expiry(anchor, ticks, rest, writer)
		if rest >= writer or writer > MAX_USED or ticks > max_ticks or ticks + rest == 0 then
			return 0
		end
		return anchor + (rest > 0 and ticks + 1 or ticks) * tick
	end

	local function apply(t, times, anchor, ticks, rest, writer)
		if anchor then
			if writer ~= drain then
				ticks, rest = rescaled(ticks, rest, writer, drain, max_ticks)
			end
			local elapsed = t - anchor
			elapsed = elapsed - elapsed % tick
			anchor, ticks = anchor + elapsed, ticks - elapsed / tick
		end
		if not anchor or ticks < 0 or ticks + rest == 0 then
			anchor, ticks, rest = t, 0, 0
		end

		local admitted = 0
		if op == REFUND then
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
				if op ~= RECORD and (new_ticks > full_ticks or (new_ticks == full_ticks and new_rest > full_rest)) then
					break
				end
				admitted, ticks, rest = admitted + 1, new_ticks, new_rest
			until admitted == times
			if admitted == 0 or op == PEEK then
				return admitted
			end
			if ticks >= max_ticks then
				ticks, rest = max_ticks, 0
			end
		end
		return admitted, anchor + (rest > 0 and ticks + 1 or ticks) * tick, anchor, ticks, rest, drain
	end

	return packed(op, 1, expiry, apply)
end

---- portable/rate.lua
-- Reads a rate. The bounds are those of limit/builder.rs.
local MAX_COUNT, DAY = 1e12, 86400e6
local match = string.match

-- Returns the count in thousandths, the period, and whether the period is in months, in which case
-- its length is nominal. For a bad rate it returns nil and a message.
local function read_rate(text)
	local count, amount, unit = match(text, "^(%d+%.?%d?%d?%d?)/(%d*%.?%d?%d?%d?)(%l+)$")
	local is_in_months = unit == "month" or unit == "months" or unit == "year"
	local millis = unit == "min" and 60e3
		or unit == "s" and 1e3
		or unit == "h" and 3600e3
		or unit == "d" and 86400e3
		or unit == "ms" and 1
		or is_in_months and 30 * 86400e3
	amount = amount == "" and 1 or tonumber(amount)
	if not (millis and amount) then
		return nil, "rate %s must be in its shortest spelling, such as 100/min or 1.5/2s"
	end
	local thousandths, period = count * 1000 + 0.5, amount * 1000 + 0.5
	thousandths, period = thousandths - thousandths % 1, (period - period % 1) * millis
	if is_in_months then
		local months = unit == "year" and 12 * amount or amount
		if months % 1 > 0 or months < 1 or months > 12 then
			return nil, "rate %s: the period must be 1 to 12 months"
		end
		period = (months == 12 and 365 or 30 * months) * DAY
	end
	if thousandths > MAX_COUNT * 1000 then
		return nil, "rate %s: the count must be 0 to 1000000000000"
	end
	if period < 1000 or period > 366 * DAY then
		return nil, "rate %s: the period must be 1ms to 366d"
	end
	return thousandths, period, is_in_months
end

---- portable/buckets.lua
-- The bucket arithmetic that the batch driver leaves to bucket.rs.

local function divide_up(a, b)
	local rest = a % b
	return (a - rest) / b + (rest > 0 and 1 or 0)
end

-- The whole ticks in which so many units drain from a bucket, and the drops left over.
local function time_of(bucket, units)
	local ticks, rest = mul_div(units * 1000, bucket.period / bucket.tick, bucket.drain)
	if ticks > bucket.max_ticks then
		return bucket.max_ticks + 1, 0
	end
	return ticks, rest
end

-- A bucket's numbers, from its limit. For a bad burst: nothing, and a message.
local function bucket_of(algorithm, thousandths, period, burst)
	local tick, most_debt = algorithm == "token-bucket" and period or 1, 36525 * DAY
	burst = burst or divide_up(thousandths, 1000)
	if burst > 0 and thousandths == 0 then
		return nil, "burst needs a rate above 0 to refill it"
	end
	local bucket = {
		capacity = burst,
		period = period,
		window = period,
		tick = tick,
		max_ticks = (most_debt - most_debt % tick) / tick,
		drain = thousandths > 0 and thousandths or 1,
		full_ticks = 0,
		full_rest = 0,
	}
	bucket.full_ticks, bucket.full_rest = time_of(bucket, burst)
	local ticks = bucket.full_ticks + (bucket.full_rest > 0 and 1 or 0)
	if ticks > bucket.max_ticks then
		return nil, format("burst %d must refill within 100 years", burst)
	end
	if burst > 0 then
		bucket.window = ticks * tick
	end
	return bucket
end

-- Twin of the bucket's Scripted::arguments.
local function bucket_arguments(bucket, cost)
	local ticks, rest = time_of(bucket, cost)
	return ticks, rest, bucket.full_ticks, bucket.full_rest, bucket.drain, bucket.tick, bucket.max_ticks
end

-- A level in units, rounded up.
local function units_of(bucket, ticks, rest)
	local drain, ticks_per_period = bucket.drain, bucket.period / bucket.tick
	local drops = ticks * drain + rest
	if drops < 2 ^ 52 then
		return divide_up(drops, 1000 * ticks_per_period)
	end
	-- A double would lose digits, so the rate's whole count and its thousandths go apart.
	local fraction = drain % 1000
	local whole, whole_left = mul_div(ticks, (drain - fraction) / 1000, ticks_per_period)
	local of_whole, first_left = mul_div(whole_left, 1000, ticks_per_period)
	local of_fraction, second_left = mul_div(ticks, fraction, ticks_per_period)
	local thousandths = of_whole + of_fraction + divide_up(first_left + second_left + rest, ticks_per_period)
	return math.min(whole + divide_up(thousandths, 1000), MAX_USED)
end

-- Returns a bucket's figures, as figures.lua describes them.
local function bucket_figures(bucket, t, expires, units, anchor, ticks, rest, writer)
	local tick = bucket.tick
	if writer ~= bucket.drain then
		ticks, rest = rescaled(ticks, rest, writer, bucket.drain, bucket.max_ticks)
	end
	local elapsed = t - anchor
	elapsed = elapsed - elapsed % tick
	anchor, ticks = anchor + elapsed, ticks - elapsed / tick
	if ticks < 0 then
		return 0
	end
	-- A slower limit cannot hold the key past the expiry that its writer gave it.
	local empty_at, room_at = anchor + (rest > 0 and ticks + 1 or ticks) * tick, nil
	if units then
		local kept_ticks, kept_rest = time_of(bucket, bucket.capacity - units)
		room_at = math.min(anchor + (ticks - kept_ticks + (rest > kept_rest and 1 or 0)) * tick, expires)
	end
	return units_of(bucket, ticks, rest), empty_at < expires and empty_at or expires, room_at
end

---- portable/bucket_check.lua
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

---- algorithms/fixed_window.lua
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

---- algorithms/sliding_counter.lua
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

---- algorithms/charge_log.lua
-- Twin of charge_log.rs. A charge log is too big to send whole, so this works on the key itself and
-- reports a reading. The key is a list. Element 0 is (offset, base); each later one is (time +
-- offset, running total). A clock step changes only the offset. Totals wrap at 2^52.
ALGORITHMS[CHARGE_LOG] = function(op, cost, charged_at, count, span, grain, max_entries, max_rewrites)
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
		local wanted = charged_at - 1 - (charged_at - 1) % grain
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
			if op == RESET or newest + span <= now then
				-- The header stays until the end of the call: a migrating slot refuses a key that
				-- was just deleted.
				call("LTRIM", key, "0", "0")
				newest, changed = nil, true
			else
				if newest > now then
					local back = clock_step(newest, grain)
					if back > 0 then
						offset, newest, changed = offset + back, newest - back, true
						call("LSET", key, "0", pack(ENTRY, offset, base))
					end
					t = newest
				end
				first = search(1, t - span + 1)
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
				local time, merge = t - t % grain, used >= max_entries and call("LLEN", key) > max_entries
				used = math.min(used + cost * admitted, MAX_USED)
				local raw = pack(ENTRY, time + offset, (base + used) % WRAP)
				if merge or time == newest then
					call("LSET", key, "-1", raw)
				elseif seen[1] then
					call("RPUSH", key, raw)
				else
					call("RPUSH", key, pack(ENTRY, offset, base), raw)
				end
				newest = time
			end
			seen, first, changed = {}, 1, true
		end

		local retry_after = 0
		if admitted < times and cost <= count then
			retry_after = entry(search(first, used + cost - count, base)) + span - now
		end
		if changed and newest then
			call("PEXPIRE", key, lifetime(newest + span))
		end
		readings[#readings + 1] = pack(READING, admitted, used, retry_after, newest and newest + span - now or 0, t)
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
		-- name the script.
		local fault = type(admitted) == "table" and admitted.err or tostring(admitted)
		local is_unreadable = fault:find("user_script", 1, true) or fault:find("WRONGTYPE", 1, true)
		if not is_unreadable then
			error({ err = fault })
		end
		call("DEL", key)
		return apply(times)
	end
end

---- algorithms/calendar_window.lua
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

---- algorithms/offences.lua
-- Twin of offences.rs. State: the start and the length of the latest lock-out, and the number of
-- offences.
ALGORITHMS[OFFENCES] = function(op, steps)
	local MEMORY = 86400e6

	local function expiry(start, length, offences)
		if offences == 0 or offences > MAX_USED or length > MAX_LENGTH then
			return 0
		end
		return start + length + MEMORY
	end

	-- Admits 1, or 0 during a lock-out.
	local function apply(t, _, start, length, offences)
		if start and t < start + length then
			return 0
		end
		if op ~= RECORD then
			return 1
		end
		offences = start and math.min(offences + 1, MAX_USED) or 1
		length = steps[math.min(offences, #steps)]
		return 1, t + length + MEMORY, t, length, offences, 0
	end

	return packed(op, 1, expiry, apply)
end

---- algorithms/pause.lua
-- Twin of pause.rs. State: the start and the length of the pause.
ALGORITHMS[PAUSE] = function(op, new_length)
	local function expiry(start, length)
		if length == 0 or length > MAX_LENGTH then
			return 0
		end
		return start + length
	end

	local function apply(t, times, start, length)
		if op ~= RECORD then
			return start and 0 or times
		end
		if new_length == 0 or (start and t + new_length <= start + length) then
			return 1
		end
		return 1, t + new_length, t, new_length, 0, 0
	end

	return packed(op, 1, expiry, apply)
end

---- algorithms/slots.lua
-- Twin of slots.rs. The key is a sorted set of holds, each scored with its expiry. Like a charge
-- log, this works on the key itself and reports a reading.
local TAKE, RENEW, FREE, FREE_ALL = 1, 2, 3, 4

ALGORITHMS[SLOTS] = function(_, change, count, need, ttl, hold)
	-- Expired slots go a few at a time, so that no step holds Redis for long.
	local MOST_TRIMMED = 32

	local function expiry_at(key, rank)
		return tonumber(call("ZRANGE", key, rank, rank, "WITHSCORES")[2])
	end

	return function(_, _, key_number)
		local key = KEYS[key_number]
		local size = redis.pcall("ZCARD", key)
		local is_other_type = type(size) == "table"
		if is_other_type and not size.err:find("^WRONGTYPE") then
			error(size)
		end
		if is_other_type or (change == FREE_ALL and size > 0) then
			call("DEL", key)
			size = 0
		end
		local expired = size > 0 and call("ZCOUNT", key, "-inf", format("%d", now)) or 0
		local used, changed = size - expired, false

		if change == TAKE then
			changed = need == 0 or used + need <= count
			if changed then
				used = used + call("ZADD", key, format("%d", now + ttl), hold)
			end
		elseif change == FREE and expired == 0 and used > 1 then
			changed = call("ZREM", key, hold) == 1
			if changed then
				used = used - 1
			end
		elseif used > 0 and (change == FREE or change == RENEW) then
			changed = tonumber(call("ZSCORE", key, hold) or 0) > now
			-- A freed slot expires, and the key stays until the call ends: a migrating slot refuses
			-- one that was just deleted.
			if changed then
				call("ZADD", key, change == FREE and "0" or format("%d", now + ttl), hold)
			end
			if changed and change == FREE then
				used, expired = used - 1, expired + 1
			end
		end

		local fits = change == TAKE and changed or used + need <= count
		local first, last, state = now, now, nil
		if used > 0 then
			if not fits then
				first = expiry_at(key, expired)
			end
			last = changed and change ~= FREE and used == 1 and now + ttl or expiry_at(key, "-1")
			if changed and change ~= FREE then
				call("PEXPIRE", key, lifetime(last))
			end
			state = WRITTEN
		end
		if used == 0 and expired > 0 and expired <= MOST_TRIMMED then
			state = EMPTY
		elseif expired > 0 then
			call("ZREMRANGEBYRANK", key, "0", math.min(expired, MOST_TRIMMED) - 1)
		end
		readings[#readings + 1] = pack(READING, changed and 1 or 0, used, first - now, last - now, now)
		return (fits or need == 0) and 1 or 0, state
	end
end

---- portable/figures.lua
-- Twin of each Meter's `used` and `wait_for`, for the algorithms whose state is four numbers.
-- The batch driver leaves these to Rust. Each function takes a state that is not clear, and the
-- time `t` that the key is at. It returns the units in use, the time when all are free and, if
-- `units` is given, the time when that many are free.

local function counter_figures(counter, t, _, units, written_at, previous, current)
	local period = counter.period
	local start = t - t % period
	if written_at < start then
		previous, current = current, 0
	end

	-- One count has to fade: the previous one if that is enough, else the current one during the
	-- next window.
	local function time_of_room(room)
		local fading, gone_at = current, start + 2 * period
		if room >= current then
			fading, room, gone_at = previous, room - current, start + period
		end
		local covered, rest = mul_div(room + 1, period, fading)
		return gone_at - (rest > 0 and covered or covered - 1)
	end

	local used = mul_div(previous, start + period - t, period) + current
	return used, used > 0 and time_of_room(0), units and time_of_room(counter.capacity - units)
end

local function figures(limit, t, expires, units, stamp, second, third, fourth)
	local kind = limit.kind
	if kind == BUCKET then
		return bucket_figures(limit, t, expires, units, stamp, second, third, fourth)
	end
	if kind == SLIDING_COUNTER then
		return counter_figures(limit, t, expires, units, stamp, second, third)
	end
	-- A window's second number is its count.
	return second, expires, expires
end

---- portable/arguments.lua
-- Reads the arguments into a request: its operation and options, and a list of items. It changes
-- nothing in Redis, and raises a message for the first fault. The bounds are those of
-- limit/builder.rs.

-- The number of the item that is being read, for error messages.
local item_number

-- Raises an error. `text` is the caller's input, which is quoted in place of the message's %s.
local function refuse(message, text)
	error(text and format(message, '"' .. text:sub(1, 40):gsub("[^ -~]", "?") .. '"') or message, 0)
end

local function read_options(text)
	local options = {}
	if text == "" then
		return options
	end
	if #text > 1024 then
		refuse("the options must be at most 1024 bytes")
	end
	for name, value in string.gmatch(text, "([^ =]*)(%S*) *") do
		if name ~= "" and options[name] then
			refuse("option %s is given twice", name)
		end
		if name ~= "" or value ~= "" then
			options[name] = value
		end
	end
	return options
end

-- Takes an option of `fewest` to `most` whole numbers with commas between them. Gives nothing if it
-- is not there.
local function take_numbers(options, name, least, greatest, fewest, most)
	local text = options[name]
	if not text then
		return
	end
	options[name] = nil
	local numbers, rest = {}, text
	repeat
		local digits
		digits, rest = match(rest, #numbers == 0 and "^=(%d+)(.*)" or "^,(%d+)(.*)")
		local number = tonumber(digits)
		local is_valid = number and number >= least and number <= greatest and #numbers < most
		numbers[#numbers + 1] = number
		if not is_valid or (rest == "" and #numbers < fewest) then
			local many = fewest == most and format("%d", most) or format("%d to %d", fewest, most)
			local what = most == 1 and "a whole number" or many .. " whole numbers"
			refuse(format("%s must be %s from %d to %d, not %%s", name, what, least, greatest), text:sub(2))
		end
	until rest == ""
	return numbers
end

local function take_number(options, name, least, greatest)
	local numbers = options[name] and take_numbers(options, name, least, greatest, 1, 1)
	return numbers and numbers[1]
end

local function refuse_unused(options)
	local name = next(options)
	if not name then
		return
	end
	local uses = {
		burst = "token-bucket and leaky-bucket",
		align = "fixed-window, and no calendar quota",
		edges = "fixed-window",
		slices = "sliding-slices",
		lockout = "rates and quotas",
		at = "refund",
		actual = "settle",
		booked = "unbook",
		hold = "reserve, settle and renew",
		ttl = "the operations reserve and renew",
		["for"] = "the operation pause",
		wait = "the operations check, peek and reserve",
		now = "the operation",
		cost = "an item",
		mode = "an item",
	}
	refuse(uses[name] and name .. " is for " .. uses[name] or "option %s is unknown", name)
end

local function read_window(item, options, algorithm, rate)
	local period = item.period
	if algorithm == "fixed-window" and options.edges then
		local first, middle, last = unpack(take_numbers(options, "edges", 0, MAX_TIME, 3, 3))
		if first >= middle or middle >= last or middle - first > MAX_LENGTH or last - middle > MAX_LENGTH then
			refuse("edges must rise, by at most 462 days each")
		end
		if now < first or now >= last then
			-- A caller finds this error by its code, and sends edges for the time that follows the
			-- code.
			refuse(format("WRONG_TIME %d: edges must span Redis's time, which is %d", now, now))
		end
		item.kind, item.edges, item.window =
			CALENDAR, { first, middle, last }, now < middle and middle - first or last - middle
	elseif algorithm == "fixed-window" then
		if options.align and options.align ~= "=clock" then
			refuse("align must be clock, not %s", options.align:sub(2))
		end
		item.kind, item.grain, options.align = FIXED_WINDOW, options.align and period or 1, nil
	elseif algorithm == "sliding-counter" then
		item.kind = SLIDING_COUNTER
	elseif algorithm == "sliding-log" then
		if item.capacity > 1e6 then
			refuse("rate %s: a sliding-log's count must be 0 to 1000000; use sliding-slices above", rate)
		end
		item.kind, item.grain, item.span, item.max_entries = CHARGE_LOG, 1, period, item.capacity + 1000
	elseif algorithm == "sliding-slices" then
		local grain = divide_up(period, take_number(options, "slices", 1, 1000) or 60)
		item.kind, item.grain, item.span, item.max_entries = CHARGE_LOG, grain, period + grain, MAX_USED
	else
		refuse("algorithm %s is unknown", algorithm)
	end
end

-- Gives a new item, with only its limit.
local function read_limit(options, algorithm, rate)
	if algorithm == "concurrent" then
		return {
			kind = SLOTS,
			window = 0,
			capacity = take_number({ concurrent = "=" .. rate }, "concurrent", 0, 100000),
		}
	end
	local thousandths, period, is_in_months = read_rate(rate)
	if not thousandths then
		refuse(period, rate)
	end
	if is_in_months and (algorithm ~= "fixed-window" or not options.edges) then
		refuse("rate %s: a calendar quota is a fixed-window with edges", rate)
	end
	local item, fault
	if algorithm == "leaky-bucket" or algorithm == "token-bucket" then
		item, fault = bucket_of(algorithm, thousandths, period, take_number(options, "burst", 0, MAX_COUNT))
		if fault then
			refuse(fault)
		end
		item.kind = BUCKET
	else
		-- The fields are set up front, since a table is slow to grow.
		item = {
			capacity = divide_up(thousandths, 1000),
			period = period,
			window = period,
			kind = 0,
			key = 0,
			mode = 0,
			cost = 0,
		}
		read_window(item, options, algorithm, rate)
		if thousandths % 1000 > 0 then
			refuse("rate %s: " .. algorithm .. " needs a whole count; only the buckets take a fraction", rate)
		end
	end
	item.lockout = options.lockout and take_numbers(options, "lockout", 1000, 366 * DAY, 1, 16)
	return item
end

-- Reads an item's options other than its limit and cost.
local function read_item_options(item, options, request)
	local name = request.name
	if options.mode then
		item.mode = options.mode == "=any-of" and ANY_OF
			or options.mode == "=shadow" and SHADOW
			or refuse("mode must be any-of or shadow, not %s", options.mode:sub(2))
		options.mode = nil
	end
	if name == "refund" then
		item.at = take_number(options, "at", 0, MAX_TIME)
	elseif name == "settle" then
		item.actual = take_number(options, "actual", 0, MAX_COUNT) or item.cost
	elseif name == "unbook" then
		item.booked = take_numbers(options, "booked", 0, 2 * MAX_TIME, 2, 2) or refuse("unbook needs booked")
		if item.tick ~= 1 then
			refuse("unbook is for leaky-bucket")
		end
	end
	if request.has_holds then
		local hold = match(options.hold or "", "^=(%x+)$")
		if not hold or #hold ~= 32 then
			refuse(name .. " needs a hold of 32 hex digits")
		end
		item.hold, options.hold = hold:gsub("..", function(pair)
			return string.char(tonumber(pair, 16))
		end), nil
	end
	if item.kind == SLOTS then
		if not request.has_holds and name ~= "peek" and name ~= "reset" and name ~= "pause" then
			refuse("a concurrent limit counts work in flight; use reserve, and then settle")
		end
		item.cost = 1
	end
end

local function read_item(text, request)
	local algorithm, rate, rest = match(text, "^ *(%S+) +(%S+) *(.*)")
	if not algorithm then
		refuse('%s must be an algorithm and a rate, such as "leaky-bucket 100/min"', text)
	end
	local options = read_options(rest)
	local item = read_limit(options, algorithm, rate)
	item.mode, item.cost = ENFORCED, take_number(options, "cost", 0, MAX_COUNT) or 1
	read_item_options(item, options, request)
	refuse_unused(options)
	return item
end

local function read_operation(text)
	local name, rest = match(text, "^ *(%S*) *(.*)")
	local options = read_options(rest)
	local op = (name == "check" or name == "reserve") and CHECK
		or name == "peek" and PEEK
		or name == "reset" and RESET
		or (name == "record" or name == "pause") and RECORD
		or (name == "refund" or name == "settle" or name == "renew" or name == "unbook") and REFUND
		or refuse(
			"operation %s is unknown; write check, peek, record, refund, reset, reserve, settle, renew, pause or unbook",
			name
		)
	local request = { nil, name = name, op = op, has_holds = name == "reserve" or name == "settle" or name == "renew" }
	if name == "reserve" or name == "renew" then
		request.ttl = take_number(options, "ttl", 100000, DAY)
			or refuse(format('%s needs ttl in its own argument, as in "%s ttl=60000000"', name, name))
	elseif name == "pause" then
		request.length = take_number(options, "for", 0, DAY) or refuse("pause needs for")
	end
	if options.wait and (op == CHECK or op == PEEK) then
		request.wait = take_number(options, "wait", 0, MAX_TIME)
	end
	read_clock(take_number(options, "now", 1, MAX_TIME) or 0)
	refuse_unused(options)
	return request
end

-- Gives each item the numbers of its keys. A name that comes twice has one number, and so one
-- state.
local function number_keys(request)
	local has_pauses = request.wait or request.length or request.op == RESET
	local count, numbers = 0, {}
	local function next_key()
		count = count + 1
		local name = KEYS[count] or count
		numbers[name] = numbers[name] or count
		return numbers[name]
	end
	for _, item in ipairs(request) do
		item.key = next_key()
		if item.lockout then
			item.offences_key = next_key()
		end
		if has_pauses then
			item.pause_key = next_key()
		end
		if request.has_holds and item.kind ~= SLOTS then
			item.hold_key = next_key()
		end
	end
	if count ~= #KEYS then
		refuse(format("these items need %d keys, not %d", count, #KEYS))
	end
end

local function read_request()
	local request = read_operation(ARGV[1] or "")
	if #ARGV < 2 or #ARGV > 65 then
		refuse("a request must have 1 to 64 items")
	end
	if request.wait and #ARGV > 33 then
		refuse("a request that waits may have at most 32 items")
	end
	for number = 1, #ARGV - 1 do
		item_number = number
		request[number] = read_item(ARGV[number + 1], request)
	end
	item_number = nil
	number_keys(request)
	return request
end

---- portable/steps.lua
-- One operation on one item, and its decision. Twin of Meter::apply, Slots::decision and
-- lockout.rs.
local NEVER = 1 / 0
-- The most entries of charge logs that one request's refunds may rewrite.
local MAX_REWRITES = 1024
-- For each changed key: its new expiry, or true if its expiry in Redis still holds.
local changes = {}

local function read_states()
	states = call("MGET", unpack(KEYS))
	for key = 1, #states do
		if not states[key] or #states[key] ~= STATE_BYTES then
			states[key] = EMPTY
		end
	end
end

local function write_states()
	for key = 1, #states do
		local expires = changes[key]
		if expires == true then
			call("SETRANGE", KEYS[key], "0", states[key])
		elseif expires then
			write(KEYS[key], states[key], expires)
		end
	end
end

-- Says whether the prepared step admits one request, and gives the state's expiry and the time that
-- the key is at.
local function apply_step(prepared, key)
	local admitted, state, expires, same_expiry, t = prepared(states[key], 1, key)
	if state then
		states[key], changes[key] = state, same_expiry and (changes[key] or true) or expires or 0
	end
	return admitted > 0, expires, t
end

-- Twin of each Scripted::arguments.
local function arguments_of(item, cost)
	local kind, charged_at = item.kind, item.at and item.at + 1 or 0
	if kind == BUCKET then
		return bucket_arguments(item, cost)
	elseif kind == CHARGE_LOG then
		return cost,
			charged_at,
			item.capacity,
			item.span,
			item.grain,
			item.max_entries,
			item.max_rewrites or MAX_REWRITES
	elseif kind == CALENDAR then
		return cost, charged_at, item.capacity, item.period, unpack(item.edges)
	end
	return cost, charged_at, item.capacity, item.period, item.grain
end

-- `ends` is when the whole limit is free, and `room_at` when the cost is.
local function decision_of(item, allowed, cost, used, t, ends, room_at)
	local capacity = item.capacity
	return {
		allowed = allowed,
		reason = "limit",
		at = t,
		used = used,
		remaining = used < capacity and capacity - used or 0,
		retry_after = allowed and 0 or cost > capacity and NEVER or room_at - now,
		reset_after = used > 0 and ends - now or 0,
	}
end

-- `change` is TAKE, RENEW, FREE or FREE_ALL. With none, it only looks.
local function decide_on_slots(item, op, cost, change, ttl)
	local need = (op == CHECK or op == PEEK) and cost or 0
	local allowed = apply_step(ALGORITHMS[SLOTS](op, change or 0, item.capacity, need, ttl, item.hold), item.key)
	local changed, used, first_expiry, final_expiry = unpack_struct(READING, readings[#readings])
	-- Work can end at any moment, so a denial's wait is only a hint.
	local decision = decision_of(item, allowed, cost, used, now, now + final_expiry, now + math.min(first_expiry, 1e6))
	decision.reason, decision.has_changed = "concurrent", changed > 0
	return decision
end

local function decide_on_usage(item, op, cost)
	local cannot_deny = op ~= CHECK and op ~= PEEK
	if item.capacity == 0 and op ~= RESET then
		return decision_of(item, cannot_deny or cost == 0, cost, 0, now)
	end
	local prepared = ALGORITHMS[item.kind]((cost > 0 or op == RESET) and op or LOOK, arguments_of(item, cost))
	local admits, expires, t = apply_step(prepared, item.key)
	local allowed = admits or cannot_deny
	if item.kind == CHARGE_LOG then
		local _, used, retry_after, reset_after, at = unpack_struct(READING, readings[#readings])
		return decision_of(item, allowed, cost, used, at, now + reset_after, now + retry_after)
	end
	local state = states[item.key]
	if state == EMPTY then
		return decision_of(item, allowed, cost, 0, t)
	end
	local units = not allowed and cost <= item.capacity and cost
	local used, ends, room_at = figures(item, t, expires, units, unpack_struct(STATE, state))
	return decision_of(item, allowed, cost, used, t, ends, room_at)
end

-- Applies an operation to the item's offences, and gives the time that is left of its lock-out.
local function locked_for_after(item, op)
	local _, _, t = apply_step(ALGORITHMS[OFFENCES](op, item.lockout), item.offences_key)
	local start, length = unpack_struct(STATE, states[item.offences_key])
	return t < start + length and start + length - now or 0
end

-- Decides on a rate or a quota. With `offends`, a denial starts a lock-out, if the limit has any.
local function decide(item, op, cost, offends)
	-- A limit of 0 denies for good, so a lock-out adds nothing.
	if not item.lockout or (item.capacity == 0 and op ~= RESET) then
		return decide_on_usage(item, op, cost)
	end
	local locked_for = locked_for_after(item, op == RESET and RESET or PEEK)
	local decision = decide_on_usage(item, locked_for > 0 and op == CHECK and PEEK or op, cost)
	if locked_for == 0 and offends and not decision.allowed and decision.retry_after ~= NEVER then
		locked_for = locked_for_after(item, RECORD)
	end
	if locked_for == 0 then
		return decision
	end
	decision.allowed, decision.reason, decision.remaining = op ~= CHECK and op ~= PEEK, "lockout", 0
	decision.retry_after = decision.allowed and 0 or math.max(decision.retry_after, locked_for)
	decision.reset_after = math.max(decision.reset_after, locked_for)
	return decision
end

-- A decision as the caller gets it.
local function as_list(item, decision, detail)
	local allowed, retry_after = decision.allowed, decision.retry_after
	return {
		allowed and 1 or 0,
		item.capacity,
		decision.used,
		decision.remaining,
		retry_after == NEVER and -1 or retry_after,
		decision.reset_after,
		decision.at,
		item.window,
		allowed and "" or decision.reason,
		detail,
	}
end

-- Most calls are about one rate or quota, so the definitions that only other calls need are inside
-- this function.
local function answer_any(request)

---- holds.lua
-- Twin of the holds in store/holds.rs. A hold is a key with four numbers: the time of the charge,
-- the reservation's expiry, `drained_at` and `rest`. The last two give a bucket's level just after
-- the charge: at the time `drained_at`, only `rest` is left of it. `step` is the driver's way to
-- apply a prepared step to a key.
local GRACE = 3600e6

local function set_hold(step, key, charged_at, expires, drained_at, rest)
	step(function()
		return 1, pack(STATE, charged_at, expires, drained_at, rest), expires + GRACE
	end, key, 1)
end

local function drop_hold()
	return 1, EMPTY
end

-- `tick` is 0 unless a bucket has just been charged.
local function place_hold(step, key, hold_key, ttl, drain, tick, max_ticks)
	local drained_at, rest = 0, 0
	if tick > 0 then
		local anchor, ticks, writer
		anchor, ticks, rest, writer = unpack_struct(STATE, states[key])
		if writer ~= drain then
			ticks, rest = rescaled(ticks, rest, writer, drain, max_ticks)
		end
		drained_at = anchor + ticks * tick
	end
	set_hold(step, hold_key, now, now + ttl, drained_at, rest)
end

-- The most that a bucket gives back: what has not drained of the level that the hold saw, in ticks
-- and a rest.
local function undrained(drained_at, rest, tick)
	if now >= drained_at + tick then
		return 0, 0
	end
	local time_left = math.max(drained_at - now, 0) + tick - 1
	return (time_left - time_left % tick) / tick, rest
end

-- Caps a refund at the level that has not drained yet, since the drained part is free already.
-- Returns nil if there is nothing to refund.
local function prepare_bucket_refund(
	drained_at,
	rest,
	cost_ticks,
	cost_rest,
	full_ticks,
	full_rest,
	drain,
	tick,
	max_ticks
)
	local most_ticks, most_rest = undrained(drained_at, rest, tick)
	if most_ticks < cost_ticks or (most_ticks == cost_ticks and most_rest < cost_rest) then
		cost_ticks, cost_rest = most_ticks, most_rest
	end
	if cost_ticks + cost_rest == 0 then
		return nil
	end
	return ALGORITHMS[BUCKET](REFUND, cost_ticks, cost_rest, full_ticks, full_rest, drain, tick, max_ticks)
end

-- A window takes a refund only for a charge of its own. The charge's time is passed plus 1, since 0
-- means no time.
local function prepare_window_refund(kind, charged_at, cost, _, ...)
	return ALGORITHMS[kind](REFUND, cost, charged_at + 1, ...)
end

-- Removes the hold and corrects its charge. Says whether there was a hold. `...` are the
-- algorithm's arguments for the correction, which is prepared only here because a refund needs what
-- the hold knows.
local function settle_hold(step, key, hold_key, kind, op, ...)
	local charged_at, expires, drained_at, rest = unpack_struct(STATE, states[hold_key])
	if expires == 0 or now >= expires + GRACE then
		return false
	end
	step(drop_hold, hold_key, 1)
	local correction
	if op == REFUND and kind == BUCKET then
		correction = prepare_bucket_refund(drained_at, rest, ...)
	elseif op == REFUND then
		correction = prepare_window_refund(kind, charged_at, ...)
	elseif op ~= LOOK then
		correction = ALGORITHMS[kind](op, ...)
	end
	if correction then
		step(correction, key, 1)
	end
	return true
end

-- Extends a hold. Returns false if it is gone or has expired.
local function renew_hold(step, hold_key, ttl)
	local charged_at, expires, drained_at, rest = unpack_struct(STATE, states[hold_key])
	if now < expires then
		set_hold(step, hold_key, charged_at, now + ttl, drained_at, rest)
	end
	return now < expires
end

---- bookings.lua
-- Twin of the bookings in store/holds.rs. They are for leaky buckets alone, whose tick is a
-- microsecond.
local function empty_at(state)
	local anchor, ticks, rest = unpack_struct(STATE, state)
	return anchor + (rest > 0 and ticks + 1 or ticks)
end

-- Takes a key and its bucket's arguments. The result's `prepare` gives a step for another amount.
local function bucket_to_book(key, ticks, rest, full_ticks, full_rest, drain, tick, max_ticks)
	local function prepare(op, other_ticks, other_rest)
		return ALGORITHMS[BUCKET](op, other_ticks, other_rest, full_ticks, full_rest, drain, tick, max_ticks)
	end
	return { key = key, ticks = ticks, rest = rest, full_ticks = full_ticks, full_rest = full_rest, prepare = prepare }
end

-- Charges the bucket as of a later turn. If it would have run empty before then, it is padded so
-- that it does not. Gives that padding.
local function book_turn(step, bucket, turn)
	if bucket.ticks + bucket.rest == 0 then
		return 0
	end
	step(bucket.prepare(RECORD, bucket.ticks, bucket.rest), bucket.key, 1)
	local anchor, ticks, rest = unpack_struct(STATE, states[bucket.key])
	local padding = turn + bucket.ticks - anchor - ticks + (bucket.rest > rest and 1 or 0)
	if padding <= 0 then
		return 0
	end
	step(bucket.prepare(RECORD, padding, 0), bucket.key, 1)
	return padding
end

-- Gives a turn back, unless the bucket has changed since it was booked. The caller must first bring
-- the bucket up to date with a look.
local function unbook(step, bucket, booked_until, padding)
	if empty_at(states[bucket.key]) == booked_until then
		step(bucket.prepare(REFUND, bucket.ticks + padding, bucket.rest), bucket.key, 1)
	end
end

---- portable/groups.lua
-- Twin of store/group.rs: what several items need of one key, and how their results become one
-- verdict.

-- Items on one key must fit together. An item makes room for the others of its own mode or a
-- stricter one.
local function need_of(item)
	local need = 0
	for _, other in ipairs(request) do
		if other.key == item.key and other.mode <= item.mode then
			need = need + other.cost
		end
	end
	return item.cost > 0 and need or 0
end

-- Refunds that rewrite a charge log share the entries that one call may rewrite.
local function share_rewrites()
	local rewriting = 0
	for _, item in ipairs(request) do
		if item.kind == CHARGE_LOG and (item.at or (item.actual or item.cost) < item.cost) then
			rewriting = rewriting + 1
		end
	end
	for _, item in ipairs(request) do
		item.max_rewrites = math.floor(MAX_REWRITES / math.max(rewriting, 1))
	end
end

-- The any-of item with the shortest wait, if there is any.
local function best_any_of()
	local best
	for _, item in ipairs(request) do
		if item.mode == ANY_OF and (not best or item.result.retry_after < best.result.retry_after) then
			best = item
		end
	end
	return best
end

-- The item whose denial has the longest wait, if the request is denied.
local function denial()
	local longest
	local function consider(item)
		if not item.result.allowed and (not longest or item.result.retry_after > longest.result.retry_after) then
			longest = item
		end
	end
	for _, item in ipairs(request) do
		if item.mode == ENFORCED then
			consider(item)
		end
	end
	local any_of = best_any_of()
	if any_of then
		consider(any_of)
	end
	return longest
end

-- The allowed item with the fewest units remaining. A rate or quota comes before a concurrent
-- limit.
local function tightest()
	local function slack(item)
		return item.result.remaining + (item.kind == SLOTS and 2 * MAX_COUNT or 0)
	end
	local found
	for mode = ENFORCED, ANY_OF do
		for _, item in ipairs(request) do
			if item.mode == mode and item.result.allowed and (not found or slack(item) < slack(found)) then
				found = item
			end
		end
	end
	return found
end

local function verdict(detail)
	local item = denial() or tightest()
	if item then
		return as_list(item, item.result, detail)
	end
	-- There are only shadows.
	local first = request[1].result
	local figures_alone =
		{ used = first.used, remaining = first.remaining, reset_after = first.reset_after, at = first.at }
	figures_alone.allowed, figures_alone.retry_after = true, 0
	return as_list(request[1], figures_alone, detail)
end

---- portable/operations.lua
-- Every operation, on any number of items. It mirrors store/group.rs, store/holds.rs and
-- store/waiting.rs. Each operation sets every item's `result`, and some set its `detail`.
local LONGEST_BOOKING = 3600e6

local function look(item)
	if item.kind == SLOTS then
		return decide_on_slots(item, RECORD, 0)
	end
	return decide(item, RECORD, 0)
end

-- Sets the item's result to whether it would fit. For a waiter, a pause denies it too.
local function try(item, offends)
	local need = need_of(item)
	local result = item.kind == SLOTS and decide_on_slots(item, PEEK, need) or decide(item, PEEK, need, offends)
	if request.wait and item.mode == ENFORCED then
		local is_free, ends = apply_step(ALGORITHMS[PAUSE](PEEK), item.pause_key)
		item.is_paused = not is_free
		if item.is_paused and (result.allowed or result.retry_after < ends - now) then
			result.allowed, result.reason, result.retry_after = false, "limit", ends - now
		end
	end
	item.result = result
end

local function charge_those_that_fit()
	for _, item in ipairs(request) do
		if item.result.allowed then
			item.result = item.kind == SLOTS and decide_on_slots(item, RECORD, 1, TAKE, request.ttl)
				or decide(item, RECORD, item.cost)
		end
	end
end

-- Turns a waiter's denial into a turn, if all of its items are plain leaky buckets and that is soon
-- enough. Gives the wait.
local function book()
	local delay = 0
	for _, item in ipairs(request) do
		local is_plain_bucket = item.kind == BUCKET and item.tick == 1 and not item.lockout
		if not is_plain_bucket or item.mode ~= ENFORCED or need_of(item) ~= item.cost or item.is_paused then
			return
		end
		delay = math.max(delay, item.result.retry_after)
	end
	if delay > math.min(request.wait, LONGEST_BOOKING) then
		return
	end
	for _, item in ipairs(request) do
		item.detail = book_turn(apply_step, bucket_to_book(item.key, arguments_of(item, item.cost)), now + delay)
		item.result = look(item)
		item.result.retry_after = delay
	end
	return delay
end

local function place_holds(ttl)
	for _, item in ipairs(request) do
		if item.hold_key and item.result.allowed and item.capacity > 0 then
			place_hold(
				apply_step,
				item.key,
				item.hold_key,
				ttl,
				item.drain or 0,
				item.cost > 0 and item.tick or 0,
				item.max_ticks or 0
			)
		end
	end
end

-- Charges all of the items or none. A waiter obeys the limit, so its denial is never an offence.
local function check()
	local offends, delay = not request.wait, nil
	-- An any-of item offends only if all the others deny too, which is not yet known.
	for _, item in ipairs(request) do
		try(item, offends and item.mode ~= ANY_OF)
	end
	local any_of = best_any_of()
	if not denial() then
		charge_those_that_fit()
		delay = 0
	elseif request.wait then
		delay = book()
	elseif any_of and not any_of.result.allowed then
		for _, item in ipairs(request) do
			if item.mode == ANY_OF then
				try(item, true)
			end
		end
	end
	if delay and request.ttl then
		place_holds(delay + request.ttl)
	end
end

-- The operations other than a check act on each item alone, and return its result.
local ON_EACH = {}

function ON_EACH.peek(item)
	try(item, false)
	return item.result
end

function ON_EACH.record(item)
	return decide(item, RECORD, item.cost)
end

function ON_EACH.refund(item)
	return decide(item, REFUND, item.cost)
end

function ON_EACH.reset(item)
	apply_step(ALGORITHMS[PAUSE](RESET), item.pause_key)
	return item.kind == SLOTS and decide_on_slots(item, RESET, 0, FREE_ALL) or decide(item, RESET, 0)
end

function ON_EACH.pause(item)
	apply_step(ALGORITHMS[PAUSE](RECORD, request.length), item.pause_key)
	return look(item)
end

local function change_slot(item, change)
	local result = decide_on_slots(item, REFUND, 1, change, request.ttl)
	return result, result.has_changed and 1 or 0
end

function ON_EACH.settle(item)
	if item.kind == SLOTS then
		return change_slot(item, FREE)
	end
	local op = item.actual < item.cost and REFUND or item.actual > item.cost and RECORD or LOOK
	local found = settle_hold(
		apply_step,
		item.key,
		item.hold_key,
		item.kind,
		op,
		arguments_of(item, math.abs(item.actual - item.cost))
	)
	return look(item), found and 1 or 0
end

function ON_EACH.renew(item)
	if item.kind == SLOTS then
		return change_slot(item, RENEW)
	end
	-- A limit of 0 holds nothing that could run out.
	local found = item.capacity == 0 or renew_hold(apply_step, item.hold_key, request.ttl)
	return look(item), found and 1 or 0
end

function ON_EACH.unbook(item)
	look(item)
	unbook(apply_step, bucket_to_book(item.key, arguments_of(item, item.cost)), item.booked[1], item.booked[2])
	return look(item)
end

if request.op == CHECK then
	check()
else
	share_rewrites()
	for _, item in ipairs(request) do
		item.result, item.detail = ON_EACH[request.name](item)
	end
end

-- A settlement has found something if any item has, and a renewal has worked only if all have.
local reply, detail = {}, request[1].detail
for number, item in ipairs(request) do
	reply[number] = as_list(item, item.result, item.detail)
	if request.name == "settle" then
		detail = math.max(detail, item.detail)
	end
	if request.name == "renew" then
		detail = math.min(detail, item.detail)
	end
end
if #request > 1 or request[1].mode ~= ENFORCED then
	table.insert(reply, 1, verdict(request.op ~= CHECK and detail or nil))
end
return reply
end

local is_valid, request = pcall(read_request)
if not is_valid then
	return redis.error_reply("ERR ratewell: " .. (item_number and "item " .. item_number .. ": " or "") .. request)
end

read_states()
local item = request[1]
local is_simple = #request == 1 and #KEYS == 1 and item.mode == ENFORCED and item.kind ~= SLOTS and not item.booked
local reply = is_simple and { as_list(item, decide(item, request.op, item.cost)) } or answer_any(request)
write_states()
return reply

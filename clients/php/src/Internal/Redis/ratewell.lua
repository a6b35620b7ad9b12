-- Ratewell's portable script, which any language can call. spec/README.md describes its calls.
--   KEYS      For each item in turn: its usage, then its offences, pause, hold and grant as needed.
--   ARGV[1]   The operation, with its options.
--   ARGV[2..] One item each: an algorithm, a rate, and options.
-- scripts/assemble-script puts it together from crates/ratewell/lua, so make changes there.
local runs_when_full = false

---- guard.lua
-- Ends the script before it has changed anything, if it could not run to its end here. A `#!lua`
-- line would do some of this, but Redis 6 cannot read one.
--
-- Redis refuses a write on a replica, when it is out of memory, and when it cannot save. Once a
-- script has made one write, it may make the rest. So this makes a write that changes nothing, to a
-- name that no key has. A script that must run in a full Redis sets `runs_when_full` first.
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
	-- Redis 6 puts the script's line before the code. Other errors, as for a slot that is moving,
	-- are about the name and not about the script.
	if type(reply) == "table" then
		for _, code in ipairs({ "OOM", "READONLY", "MISCONF", "NOREPLICAS" }) do
			local refusal = reply.err:match(code .. " [^\r\n]*")
			if refusal then
				return redis.error_reply(refusal)
			end
		end
	end
end

---- prelude.lua
-- What the algorithms need under either driver: the batch driver that Rust calls, or the portable
-- script's. Times are microseconds, and Lua's numbers are exact only below 2^53.
local call, pack, unpack_struct, format = redis.call, struct.pack, struct.unpack, string.format
local sub, match = string.sub, string.match

-- The operations, the kinds of algorithm and the modes of an item have the same numbers in Rust.
local LOOK, CHECK, PEEK, RECORD, REFUND, RESET = 0, 1, 2, 3, 4, 5
local CLOSED, BUCKET, FIXED_WINDOW, SLIDING_COUNTER, CHARGE_LOG = 0, 1, 2, 3, 4
local CALENDAR, OFFENCES, LOCKOUT, PAUSE, SLOTS, SLIDING_SLICES = 5, 6, 7, 8, 9, 10
local ENFORCED, ANY_OF, SHADOW = 0, 1, 2
local MAX_USED, MAX_TIME, MAX_LENGTH = 1e15, 5e15, 4e13
local DAY = 86400e6

-- Most states are four numbers, packed into a string. Some have a tail after those.
local STATE, STATE_BYTES = ">I7I7I7I7", 28
-- This is added to the fourth number of a new state. A state without it is from stored format 1.
local FORMAT_2_FLAG = 2 ^ 52
-- This is added to the fourth number of a state whose key has no expiry. See kept_keys.lua.
local KEPT_FLAG = 2 ^ 51
-- EMPTY is the state of a key with no usage. WRITTEN stands for a list or a sorted set, which has
-- written itself.
local EMPTY, WRITTEN = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", true
-- Slices, lists and sorted sets are too large to send back whole, so each step on one adds five
-- figures to `readings`.
local READING = ">I7I7I7I7I7"

-- Each algorithm adds a function here, under its kind. The function takes an operation, a cost and
-- a limit, and gives a prepared step: a function of a key's state, of how many times to apply it,
-- and of the key's number.
local ALGORITHMS = {}
-- The driver fills in each key's state, by its number.
local states

local now, spare_life
local key_shards = 64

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

-- Looks for KEPT_FLAG in the first byte of the fourth number.
local function is_kept(state)
	return string.byte(state, 22) % 16 >= 8
end

local function write(name, state, expires)
	if state == EMPTY then
		call("DEL", name)
	elseif state ~= WRITTEN then
		call("PSETEX", name, lifetime(expires), state)
	end
end

local function read_state(name)
	local state = call("MGET", name)[1]
	return state and #state >= STATE_BYTES and state or EMPTY
end

-- Puts new numbers in front of a state's tail.
local function with_tail(numbers, state)
	return #state > #numbers and numbers .. sub(state, #numbers + 1) or numbers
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
-- the expiry, whether the change is in place, and the time that the key is at. A change in place
-- keeps the old expiry and the tail, so only the four numbers are given. A tail is dropped when the
-- fourth number changes, which for a bucket means that another rate has written it.
local function packed(op, grain, expiry, apply)
	local only_looks = op == LOOK or op == RESET
	return function(state, times)
		local t, flag, changed, expires, stamp, second, third, fourth = now, FORMAT_2_FLAG
		if state ~= EMPTY then
			stamp, second, third, fourth = unpack_struct(STATE, state)
			local is_format_1 = fourth < FORMAT_2_FLAG
			fourth = fourth % FORMAT_2_FLAG
			expires = expiry(stamp, second, third, fourth)
			if expires <= now or stamp > MAX_TIME or op == RESET then
				changed, stamp = EMPTY, nil
			else
				flag = is_format_1 and 0 or flag
				if stamp > now then
					local back = clock_step(stamp, grain)
					t, expires = stamp - back, expires - back
					if back > 0 then
						changed, stamp = pack(STATE, t, second, third, fourth + flag), t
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
			return admitted, state ~= EMPTY and EMPTY, nil, false, t
		end
		local numbers = pack(STATE, stamp, second, third, fourth + flag)
		if changed or fourth ~= old_fourth then
			return admitted, numbers, new_expires, false, t
		elseif new_expires == expires then
			return admitted, numbers, new_expires, true, t
		end
		return admitted, with_tail(numbers, state), new_expires, false, t
	end
end

---- portable/overrides_seen.lua
-- A caller that keeps a copy of the run-time overrides ends its operation with `seen=`, which names
-- the last record that it has, and gives their log as the last key. If the log has moved on, the
-- call does nothing. So a caller with no process of its own needs no other call to stay up to date.
do
	local operation, seen = match(ARGV[1] or "", "^(.*) seen=(%S*)$")
	if seen and KEYS[1] then
		local number, written_at = match(call("LINDEX", table.remove(KEYS), "-1") or "", "^(%d+) (%d+)")
		if seen ~= (number and number .. "," .. written_at or "") then
			return redis.error_reply("STALE the overrides have changed")
		end
		ARGV[1] = operation -- luacheck: ignore 122
	end
end

---- algorithms/bucket.lua
-- Twin of bucket/mod.rs. A level is `ticks * drain + rest` drops, which keeps every number below
-- 2^53. State: anchor, ticks, rest, and the drain of the limit that wrote it. Any tail is a journal.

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

---- bucket_units.lua
-- Converts between a bucket's level and units. A `bucket` has the `period`, `tick`, `drain` and
-- `max_ticks` of its limit.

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

---- portable/rate.lua
-- Reads a rate. The bounds are those of limit/builder.rs.
local MAX_COUNT = 1e12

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
	return ticks, rest, bucket.full_ticks, bucket.full_rest, bucket.drain, bucket.tick, bucket.max_ticks, bucket.period
end

-- Returns a bucket's figures, as figures.lua describes them.
local function bucket_figures(bucket, t, expires, units, anchor, ticks, rest, writer)
	local tick = bucket.tick
	writer = writer % FORMAT_2_FLAG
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

---- carry_over.lua
-- Reads what stored format 1 kept in another form, or under another name.
-- docs/internals/stored-format.md lists those cases.
--
-- A former name is not among KEYS. It has the same hash tag as its successor, so it is on the same
-- node. If it were declared, every call would have a key that is missing, and Redis refuses such a
-- call for as long as its slot is moving.

-- The numbers of a state that format 1 started, and that has not been carried over yet.
local function former_state(name)
	local reply = redis.pcall("MGET", name)
	if reply[1] and #reply[1] == STATE_BYTES then
		local stamp, second, third, fourth = unpack_struct(STATE, reply[1])
		if fourth < FORMAT_2_FLAG and stamp <= MAX_TIME then
			return stamp, second, third, fourth
		end
	end
end

-- The former state stays, because a limit that names its algorithm may still be using it.
local function mark_as_carried_over(name)
	local fourth = select(4, former_state(name))
	if fourth then
		call("SETRANGE", name, STATE_BYTES - 7, pack(">I7", fourth + FORMAT_2_FLAG))
	end
end

-- The units in a former leaky bucket, and the time to count them from. That is its last charge, or
-- later if a debt would have lasted for longer than a period.
local function former_bucket(name, period)
	local anchor, ticks, rest, drain = former_state(name)
	if not anchor or rest >= drain or anchor + ticks < now then
		return 0
	end
	local left = ticks - math.max(now - anchor, 0)
	local units = units_of({ period = period, tick = 1, drain = drain }, left, rest)
	return units, math.max(math.min(anchor, now), now + left + 1 - period)
end

-- The name that a key of 60 sliding slices had, when its limit was a leaky bucket.
local function former_bucket_name(name)
	local head, period, ending = match(name, "^([^}]*}:[^/]*=)ss(/[^/]+)/60([:#].*)")
	if head then
		return head .. "lb" .. period .. ending
	end
	local count
	head, count, period, ending = match(name, "^([^}]*}:[^/]*)ss(/%d+)(/[^/]+)/60([/:#].*)")
	return head and head .. "lb" .. count .. period .. count .. ending
end

-- The reverse: the name of a leaky bucket's key, if its limit could have been a plain rate.
local function successor_name(name)
	local head, parameters, ending = match(name, "^([^}]*}:[^/]*=)lb(/[^/:#]+)([:#].*)")
	if not head then
		local _
		head, parameters, _, ending = match(name, "^([^}]*}:[^/]*)lb((/%d+)/[^/]+)%3([/:#].*)")
	end
	return head and head .. "ss" .. parameters .. "/60" .. ending
end

-- Format 1 kept slices as it keeps a log, with each one stamped at its start.
local function slices_from_log(log, grain)
	local slices, used = {}, 0
	local offset, before = unpack_struct(">I7I7", log[1])
	for at = 2, #log do
		local start, total = unpack_struct(">I7I7", log[at])
		local time, units = start - offset + grain - 1, (total - before) % 2 ^ 52
		slices[at - 1], used, before = pack(">I7I7", time, units), used + units, total
	end
	return table.concat(slices), used
end

-- What has been found for each key so far. It is stored only with a change, so a reservation that
-- format 1 made can be settled until then.
local former_by_key = {}

-- The list of slices that a key with no state starts from, and their total.
local function former_slices(key, period, grain)
	local former = former_by_key[key]
	if not former then
		former = { list = "", used = 0 }
		former_by_key[key] = former
		local log = redis.pcall("LRANGE", KEYS[key], "0", "-1")
		if log[1] and #table.concat(log) == 14 * #log then
			former.list, former.used = slices_from_log(log, grain)
		else
			local name = former_bucket_name(KEYS[key])
			local units, time = 0, nil
			if name then
				units, time = former_bucket(name, period)
			end
			if units > 0 then
				former.list, former.used, former.name = pack(">I7I7", time, units), units, name
			end
		end
	end
	return former.list, former.used
end

local function forget_former_slices(key)
	local former = former_by_key[key]
	if former.name then
		mark_as_carried_over(former.name)
	end
	former.list, former.used, former.name = "", 0, nil
end

local function renamed(name, identity)
	local head, ending = match(name, "^([^}]*}:)[^:#]*(.*)")
	return head and head .. identity .. ending
end

-- Copies offences, a pause or a quota's window from its former name, unless it has a state here.
local function carry_state_over(name, former_name, is_window)
	local stamp, second, third, fourth = former_state(former_name)
	if not stamp then
		return
	end
	-- A window has its length in its third number, and the others in their second.
	local expires = stamp + math.min(is_window and third or second, MAX_LENGTH) + DAY
	if expires > now and not call("MGET", name)[1] then
		write(name, pack(STATE, stamp, second, third, fourth + FORMAT_2_FLAG), expires)
	end
	mark_as_carried_over(former_name)
end

---- slices.lua
-- Twin of slices.rs. A list of slices is a string of pairs, oldest first: the time of a slice's last
-- charge, and its units. Each function gives a new list.
local SLICE, SLICE_BYTES = ">I7I7", 14

-- Gives the position of the slice that has this time, or else of where it belongs. If there is such
-- a slice, its time and units follow.
local function find_slice(list, time, grain)
	local start = time - time % grain
	local low, high = 0, #list / SLICE_BYTES
	while low < high do
		local middle = (low + high - (low + high) % 2) / 2
		if unpack_struct(SLICE, list, 1 + middle * SLICE_BYTES) < start then
			low = middle + 1
		else
			high = middle
		end
	end
	local at = 1 + low * SLICE_BYTES
	if at < #list then
		local found, units = unpack_struct(SLICE, list, at)
		if found < start + grain then
			return at, found, units
		end
	end
	return at
end

local function add_to_slices(list, time, units, grain)
	local at, found, held = find_slice(list, time, grain)
	if not found then
		return sub(list, 1, at - 1) .. pack(SLICE, time, units) .. sub(list, at)
	end
	return sub(list, 1, at - 1) .. pack(SLICE, math.max(found, time), held + units) .. sub(list, at + SLICE_BYTES)
end

-- Takes up to `units` from the charge that was made at `time`. It also says how many it took.
local function take_from_slices(list, time, units, grain)
	local at, found, held = find_slice(list, time, grain)
	if not found or found < time then
		return list, 0
	end
	local left = units < held and pack(SLICE, found, held - units) or ""
	return sub(list, 1, at - 1) .. left .. sub(list, at + SLICE_BYTES), math.min(units, held)
end

-- The same for the newest charges, apart from booked turns in later slices than that of `t`.
local function take_newest_slices(list, t, units, grain)
	local at, found = find_slice(list, t, grain)
	local later = found and at + SLICE_BYTES or at
	local first_taken, left, taken = later, "", 0
	while first_taken > 1 and taken < units do
		first_taken = first_taken - SLICE_BYTES
		local time, held = unpack_struct(SLICE, list, first_taken)
		if taken + held > units then
			left = pack(SLICE, time, taken + held - units)
		end
		taken = math.min(taken + held, units)
	end
	return sub(list, 1, first_taken - 1) .. left .. sub(list, later), taken
end

---- algorithms/sliding_slices.lua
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

---- portable/slices_check.lua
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

---- kept_keys.lua
-- A full Redis may evict any key that has an expiry. So quotas, their holds and lock-outs are kept
-- keys, which have none. Each hash tag has an index of its kept keys by the time that they end, and
-- a sweep removes those that have ended.
--
-- The index is not among KEYS, since Cluster refuses a call with a missing key while its slot moves.
local INDEX, NEVER_WRITTEN = "kept", "never-written"

-- The key shards share this number equally. Past its share, a tag's new keys get an expiry.
local most_kept_keys = 2 ^ 20

-- Splits a name after its hash tag. The index lists only the second part.
local function split_name(name)
	return match(name, "^([^}]*}:)(.*)")
end

-- Runs a command on a key and on one that is missing, which Redis refuses while their slot is
-- moving. A new index must not be made then, as it would clash with the one that is on its way.
local function run_unless_moving(command, head, name)
	local reply = redis.pcall(command, name, head .. NEVER_WRITTEN)
	return type(reply) ~= "table" or not reply.err
end

-- Removes up to `most` ended keys of one hash tag, and says how many.
local function remove_ended(head, most)
	local index = head .. INDEX
	local ended = redis.pcall("ZCOUNT", index, "-inf", format("%d", now))
	if type(ended) ~= "number" or ended == 0 or not run_unless_moving("MGET", head, index) then
		return 0
	end
	local last = math.min(ended, most) - 1
	for _, member in ipairs(call("ZRANGE", index, "0", last)) do
		-- A key that has been given an expiry since may have a new state.
		if is_kept(read_state(head .. member)) then
			call("DEL", head .. member)
		end
	end
	return call("ZREMRANGEBYRANK", index, "0", last)
end

-- The hash tag under which this call last wrote a kept key.
local last_kept_head

-- Each new kept key makes room for itself, so that ended ones go even if no client sweeps.
local function make_room_for_kept_keys()
	if last_kept_head then
		remove_ended(last_kept_head, 4)
	end
end

-- The size of each index that this call has read, with what it has added since.
local sizes = {}

-- Writes a key with no expiry, if its index can list it. Only a key that is not new may have one.
local function write_kept(name, state, expires, is_new)
	local head, member = split_name(name)
	local index = head and head .. INDEX
	local size = sizes[index] or index and redis.pcall("ZCARD", index)
	if type(size) ~= "number" then
		return false
	end
	last_kept_head = head
	if size >= most_kept_keys / key_shards and type(redis.pcall("ZSCORE", index, member)) ~= "string" then
		return false
	end
	if (size == 0 or not is_new) and not run_unless_moving("DEL", head, name) then
		return false
	end
	-- The key may be deleted by now, so an error here must not keep the caller from writing it.
	local added = redis.pcall("ZADD", index, format("%d", expires), member)
	if type(added) ~= "number" then
		return false
	end
	sizes[index] = size + added
	return type(redis.pcall("SETRANGE", name, "0", state)) == "number"
end

-- From here on, `write` knows of kept keys.
local write_with_expiry = write
write = function(name, state, expires, is_new)
	if state == EMPTY then
		write_with_expiry(name, state)
		local head, member = split_name(name)
		if head then
			redis.pcall("ZREM", head .. INDEX, member)
			sizes[head .. INDEX] = nil
		end
	elseif state == WRITTEN or not is_kept(state) then
		write_with_expiry(name, state, expires)
	elseif not write_kept(name, state, expires, is_new) then
		-- Without its flag, the state is tried again at its next change.
		local first, second, third, fourth = unpack_struct(STATE, state)
		write_with_expiry(name, with_tail(pack(STATE, first, second, third, fourth - KEPT_FLAG), state), expires)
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

---- account.lua
-- Twin of account.rs: what a key has under a calendar quota. The state starts with nine numbers:
--   the time of the open window's first charge, its units used, and the time from that charge to its
--   end; the flags plus how many closed windows to keep; the window's start, its overage and its
--   credits used; the balance of credits; and the length of the key's handle.
-- The handle follows, and then five numbers for each closed window, newest first.
--
-- An account is a table that is also its own open window, with `from`, `to`, `used`, `overage` and
-- `credits_used`. No window is open while `used` is 0. A `quota` has a limit's `count`, `overage`,
-- `keep` and `grain`, and the edges `first`, `middle` and `last` of two windows.
local ACCOUNT, ACCOUNT_BYTES = ">I7I7I7I7I7I7I7I7I7", 63
local PAST, PAST_BYTES = ">I7I7I7I7I7", 35
local MAX_KEEP, LONGEST_RETENTION, FOREVER = 400, 36500 * DAY, 9e15

-- The functions are in a table, since a script can have only 200 locals.
local Account = {}

-- Takes the arguments of a calendar quota's step.
function Account.quota_from(_, _, count, grain, first, middle, last, _, overage, keep)
	return { count = count, grain = grain, first = first, middle = middle, last = last, overage = overage, keep = keep }
end

-- A little longer than any `keep` windows in a row.
function Account.retention(keep, grain)
	return keep > 0 and math.min(keep * (grain + grain / 30) + DAY / 12, LONGEST_RETENTION) or 0
end

-- The edges of the window that a time is in, if the quota has them.
function Account.edges_at(quota, time)
	if time >= quota.first and time < quota.middle then
		return quota.first, quota.middle
	elseif time >= quota.middle and time < quota.last then
		return quota.middle, quota.last
	end
end

-- Most steps change only the nine numbers, so the rest is cut out of the state on demand.
function Account.past_of(account)
	return account.past or sub(account.state, ACCOUNT_BYTES + account.handle_bytes + 1)
end

function Account.set_past(account, past)
	account.past = sub(past, 1, account.keep * PAST_BYTES)
end

function Account.packed_window(window)
	return window.used > 0 and pack(PAST, window.from, window.to, window.used, window.overage, window.credits_used)
		or ""
end

-- When the newest closed window ended, or 0.
function Account.last_closed(account)
	local past, at = account.past, 1
	if not past then
		past, at = account.state, ACCOUNT_BYTES + account.handle_bytes + 1
	end
	return #past > at and unpack_struct(">I7", past, at + 7) or 0
end

-- When the account equals a fresh one.
function Account.end_of(account, quota)
	if account.credits > 0 then
		return FOREVER
	end
	local last = account.used > 0 and account.to or Account.last_closed(account)
	return last > 0 and last + Account.retention(account.keep, quota.grain) or 0
end

function Account.forget_open_window(account)
	account.used, account.overage, account.credits_used, account.is_changed = 0, 0, 0, true
end

function Account.head_of(account)
	return pack(
		ACCOUNT,
		account.first_charge,
		account.used,
		account.to - account.first_charge,
		FORMAT_2_FLAG + KEPT_FLAG + account.keep,
		account.from,
		account.overage,
		account.credits_used,
		account.credits,
		account.handle_bytes
	)
end

-- Gives the account as of now. A state that cannot be read is a fresh account.
function Account.read(state, quota)
	local first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes
	if #state >= ACCOUNT_BYTES then
		first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes =
			unpack_struct(ACCOUNT, state)
	else
		-- Format 1 has only the open window, and not its start.
		first_charge, used, length = unpack_struct(STATE, state)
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
		keep = flags % KEPT_FLAG,
		handle_bytes = handle_bytes,
		is_kept = flags % FORMAT_2_FLAG >= KEPT_FLAG,
		is_changed = false,
		ends = 0,
	}
	local past_bytes = math.max(#state - ACCOUNT_BYTES, 0) - handle_bytes
	local is_readable = first_charge <= MAX_TIME
		and length <= MAX_LENGTH
		and overage + credits_used <= used
		and math.max(used, credits) <= MAX_USED
		and account.keep <= MAX_KEEP
		and past_bytes >= 0
		and past_bytes % PAST_BYTES == 0
	account.ends = is_readable and Account.end_of(account, quota) or 0
	if account.ends <= now and state ~= EMPTY then
		account = Account.read(EMPTY, quota)
		account.is_changed = true
	elseif used > 0 and account.to <= now then
		Account.set_past(account, Account.packed_window(account) .. Account.past_of(account))
		Account.forget_open_window(account)
	end
	return account
end

-- Gives what a step does: the new state if there is one, its expiry, and whether it is in place.
-- `handle` is the key as people know it, for an account whose name has only its hash.
function Account.write(account, quota, handle)
	if not account.is_changed then
		return
	end
	local ends = Account.end_of(account, quota)
	if ends <= now then
		return EMPTY
	elseif account.is_kept and ends == account.ends and not account.past and not handle then
		return Account.head_of(account), ends, true
	end
	local past = Account.past_of(account)
	handle = handle or sub(account.state, ACCOUNT_BYTES + 1, ACCOUNT_BYTES + account.handle_bytes)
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

-- Takes from the window, then from credits, and then from overage. A quota with no overage has the
-- rest as a debt in its window.
function Account.spend(account, window, quota, units)
	units = math.min(units, MAX_USED - window.used)
	local beyond = units - Account.room_in(window, quota)
	if beyond > 0 then
		local credits = math.min(beyond, account.credits)
		account.credits, window.credits_used = account.credits - credits, window.credits_used + credits
		window.overage = window.overage + (quota.overage > 0 and beyond - credits or 0)
	end
	window.used, account.keep, account.is_changed = window.used + units, math.max(account.keep, quota.keep), true
end

-- Gives back in the reverse order, and says how many units that was.
function Account.give_back(account, window, units)
	units = math.min(units, window.used)
	local overage = math.min(units, window.overage)
	local credits = math.min(units - overage, window.credits_used)
	window.used, window.overage = window.used - units, window.overage - overage
	window.credits_used, account.credits = window.credits_used - credits, math.min(account.credits + credits, MAX_USED)
	account.is_changed = account.is_changed or units > 0
	return units
end

-- The closed window that a time is in, and its place in `past`. If there is none, it is an unused
-- one that fills the gap between its neighbours.
function Account.closed_window_at(account, past, time)
	local gap_ends = account.used > 0 and account.from or FOREVER
	for at = 1, #past, PAST_BYTES do
		local from, to, used, overage, credits_used = unpack_struct(PAST, past, at)
		if time >= to then
			return { from = to, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, at
		elseif time >= from then
			return { from = from, to = to, used = used, overage = overage, credits_used = credits_used }, at
		end
		gap_ends = from
	end
	return { from = 0, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, #past + 1
end

-- Refunds a charge that was made at this time, and says how many units that gave back.
function Account.refund_at(account, time, units)
	if account.used > 0 and time >= account.first_charge then
		return time < account.to and Account.give_back(account, account, units) or 0
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	units = Account.give_back(account, window, units)
	if units > 0 then
		Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + PAST_BYTES))
	end
	return units
end

-- Charges the closed window that a time is in. Returns false if there is none, or it is not kept.
function Account.charge_closed_window(account, quota, time, units)
	if account.used > 0 and time >= account.from then
		return false
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	local replaced = window.used > 0 and PAST_BYTES or 0
	if window.used == 0 then
		local from, to = Account.edges_at(quota, time)
		local keep = math.max(account.keep, quota.keep)
		if not to or to > now or to + Account.retention(keep, quota.grain) <= now or at > keep * PAST_BYTES then
			return false
		end
		window.from, window.to = math.max(window.from, from), math.min(window.to, to)
	end
	Account.spend(account, window, quota, units)
	Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + replaced))
	return true
end

---- portable/accounts.lua
-- How the portable script learns of accounts. A step changes the one that it reports, so the latest
-- has the figures after that step.
local latest_account
local handles = {}

local function report_account(_, account)
	latest_account = account
end

local function handle_of(key)
	return handles[key]
end

---- algorithms/calendar_window.lua
-- Twin of calendar_window.rs. Lua has no time zones, so the caller gives the edges of two windows. If
-- now is in neither, no step can be prepared. `move` says what becomes of an open window that ends
-- elsewhere than at the next edge.
--
-- Each driver defines `handle_of(key)`, and `report_account(key, account, with_past)`, by which it
-- learns of an account before a step changes it. It may define `Account.quick_check` too.
local KEEP_END, MOVE_END, SHOW_END = 0, 1, 2

ALGORITHMS[CALENDAR] = function(op, cost, charged_at, ...)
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

	-- Gives how many of `times` equal requests it admitted.
	local function apply(account, t, times)
		if op == REFUND and charged_at > 0 then
			Account.refund_at(account, charged_at - 1, cost)
		elseif op == REFUND then
			Account.give_back(account, account, cost)
		elseif op == RECORD then
			if charged_at == 0 or not Account.charge_closed_window(account, quota, charged_at - 1, cost) then
				charge_now(account, t, cost * times)
			end
		elseif op == CHECK or op == PEEK then
			local room = Account.room_in(account, quota)
				+ account.credits
				+ math.max(quota.overage - account.overage, 0)
			if cost * times > room then
				times = how_many_fit(room, cost)
			end
			if times > 0 and op == CHECK then
				charge_now(account, t, cost * times)
			elseif times == 0 and account.ends > 0 and not account.is_kept then
				-- A spent quota is never charged again, so a denial must take its key's expiry away.
				account.is_changed = true
			end
		end
		return times
	end

	local quick_check = op == CHECK and cost > 0 and Account.quick_check
	quick_check = quick_check and quick_check(quota, cost, move ~= KEEP_END and edge)

	-- Beside what every step gives, it says whether the cost could never fit.
	return function(state, times, key)
		if quick_check then
			local head, expires = quick_check(state, times, key)
			if head then
				return times, head, expires, true, now, false
			end
		end
		local account, t, is_moved = Account.read(state, quota), now, false
		report_account(key, account, charged_at > 0 and (account.used == 0 or charged_at <= account.first_charge))
		if op == RESET and account.used > 0 then
			Account.forget_open_window(account)
		elseif account.used > 0 and account.first_charge > now then
			local back = clock_step(account.first_charge, quota.grain)
			t, account.from, account.to =
				account.first_charge - back, math.max(account.from - back, 0), account.to - back
			account.first_charge, account.is_changed = t, account.is_changed or back > 0
		elseif account.used > 0 and move ~= KEEP_END and account.to ~= edge then
			account.first_charge, account.to, is_moved = math.max(account.first_charge, edge - MAX_LENGTH), edge, true
			account.is_changed = account.is_changed or move == MOVE_END
		end
		local admitted = apply(account, t, times)
		local can_never_fit = cost > quota.count + account.credits + quota.overage
		if move == SHOW_END and is_moved then
			return admitted, nil, nil, false, t, can_never_fit
		end
		local handle = account.is_changed and account.handle_bytes == 0 and handle_of(key) or nil
		local new_state, expires, in_place = Account.write(account, quota, handle)
		return admitted, new_state, expires, in_place, t, can_never_fit
	end
end

---- algorithms/offences.lua
-- Twin of offences.rs. State: the start and the length of the latest lock-out, and the number of
-- offences.
ALGORITHMS[OFFENCES] = function(op, steps)
	local MEMORY = DAY

	local function expiry(start, length, offences)
		if offences == 0 or offences > MAX_USED or length > MAX_LENGTH then
			return 0
		end
		return start + length + MEMORY
	end

	-- Admits 1, or 0 during a lock-out.
	local function apply(t, _, start, length, offences, flag)
		if start and t < start + length then
			-- A lock-out that was stored with an expiry is written again without one.
			return 0, flag == 0 and start + length + MEMORY, start, length, offences, KEPT_FLAG
		end
		if op ~= RECORD then
			return 1
		end
		offences = start and math.min(offences + 1, MAX_USED) or 1
		length = steps[math.min(offences, #steps)]
		return 1, t + length + MEMORY, t, length, offences, KEPT_FLAG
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
		if is_other_type and not size.err:find("WRONGTYPE") then
			error(size.err, 0)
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
	-- A fixed window's second number is its count.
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
		move = "a calendar quota",
		was = "a calendar quota",
		overage = "a calendar quota",
		keep = "a calendar quota",
		handle = "a calendar quota",
		amount = "the operation grant",
		slices = "sliding-slices",
		lockout = "rates and quotas",
		at = "refund and write-back",
		back = "write-back",
		["until"] = "the write-back of a calendar quota with a hold",
		actual = "settle",
		booked = "unbook",
		hold = "reserve, settle and renew",
		ttl = "the operations reserve and renew",
		["for"] = "the operation pause",
		wait = "the operations check, peek and reserve",
		now = "the operation",
		shards = "the operation",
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
		if options.move and options.move ~= "=end" then
			refuse("move must be end, not %s", options.move:sub(2))
		end
		item.moves_end, item.former_identity = options.move ~= nil, options.was and options.was:sub(2)
		item.handle, item.has_long_row = options.handle and options.handle:sub(2), options.keep or options.overage
		local is_unlimited = options.overage == "=unlimited" or item.capacity == MAX_COUNT
		options.overage = options.overage ~= "=unlimited" and options.overage or nil
		local overage = take_number(options, "overage", 0, MAX_COUNT) or 0
		item.overage, item.keep = is_unlimited and MAX_USED or overage, take_number(options, "keep", 0, MAX_KEEP) or 1
		options.move, options.was, options.handle = nil, nil, nil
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
		item.kind = CHARGE_LOG
	elseif algorithm == "sliding-slices" then
		item.kind, item.grain = SLIDING_SLICES, divide_up(period, take_number(options, "slices", 1, 1000) or 60)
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
	elseif name == "write-back" then
		item.at = take_number(options, "at", 0, MAX_TIME) or refuse("write-back needs at")
		item.actual = options.hold and (take_number(options, "actual", 0, MAX_COUNT) or item.cost)
		item.held_until = options.hold and item.kind == CALENDAR and take_number(options, "until", 0, MAX_TIME)
		item.is_refund, item.moves_end = take_number(options, "back", 1, 1), nil
		if not item.actual and item.kind ~= CALENDAR then
			refuse("write-back is for calendar quotas and for holds")
		end
	elseif name == "grant" and item.kind ~= CALENDAR then
		refuse("grant is for a calendar quota")
	elseif name == "unbook" then
		item.booked = take_numbers(options, "booked", 0, 2 * MAX_TIME, 2, 2) or refuse("unbook needs booked")
		if item.tick ~= 1 and item.kind ~= SLIDING_SLICES then
			refuse("unbook is for sliding-slices and leaky-bucket")
		end
	end
	if name == "settle" or name == "renew" then
		item.moves_end = nil
	end
	if request.has_holds or item.actual then
		local hold = match(options.hold or "", "^=(%x+)$")
		if not hold or #hold ~= 32 then
			refuse(name .. " needs a hold of 32 hex digits")
		end
		item.hold, options.hold = hold:gsub("..", function(pair)
			return string.char(tonumber(pair, 16))
		end), nil
	end
	if item.kind == SLOTS then
		if not item.hold and request.op ~= PEEK and name ~= "reset" and name ~= "pause" then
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
	item.is_trial = request.op ~= PEEK
	read_item_options(item, options, request)
	refuse_unused(options)
	return item
end

local function read_operation(text)
	local name, rest = match(text, "^ *(%S*) *(.*)")
	local options = read_options(rest)
	local op = (name == "check" or name == "reserve") and CHECK
		or (name == "peek" or name == "usage") and PEEK
		or name == "reset" and RESET
		or (name == "record" or name == "pause") and RECORD
		or (name == "refund" or name == "settle" or name == "renew" or name == "unbook") and REFUND
		or (name == "write-back" or name == "grant") and REFUND
		or refuse(
			"operation %s is unknown; write check, peek, record, refund, reset, reserve, settle, renew, pause, "
				.. "unbook, usage, grant or write-back",
			name
		)
	local request = { nil, name = name, op = op, has_holds = name == "reserve" or name == "settle" or name == "renew" }
	if name == "reserve" or name == "renew" then
		request.ttl = take_number(options, "ttl", 100000, DAY)
			or refuse(format('%s needs ttl in its own argument, as in "%s ttl=60000000"', name, name))
	elseif name == "pause" then
		request.length = take_number(options, "for", 0, DAY) or refuse("pause needs for")
	elseif name == "grant" then
		request.amount, options.amount = tonumber(match(options.amount or "", "^=(%-?%d+)$")), nil
		if not request.amount or request.amount == 0 or math.abs(request.amount) > MAX_COUNT or #ARGV ~= 2 then
			refuse("grant needs one item, and an amount from -1000000000000 to 1000000000000 other than 0")
		end
	end
	if options.wait and (op == CHECK or op == PEEK) then
		request.wait = take_number(options, "wait", 0, MAX_TIME)
	end
	key_shards = take_number(options, "shards", 1, 16384) or key_shards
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
		if item.hold and item.kind ~= SLOTS then
			item.hold_key = next_key()
		end
		if request.amount then
			item.grant_key = next_key()
		end
		handles[item.key] = item.handle or handles[item.key]
	end
	if request.name == "write-back" then
		request.receipt_key = next_key()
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

-- Brings over what stored format 1 kept under other names. Sliding slices find their own usage.
local function carry_over(request)
	for _, item in ipairs(request) do
		local function carry(key, prefix)
			local name, former_name = KEYS[key], nil
			if key and item.former_identity then
				former_name = renamed(name, prefix .. item.former_identity)
			elseif key and item.kind == SLIDING_SLICES and key ~= item.key then
				former_name = former_bucket_name(name)
			end
			if former_name then
				carry_state_over(name, former_name, key == item.key)
			end
		end
		carry(item.key, "")
		carry(item.offences_key, "offences~")
		carry(item.pause_key, "paused~")
	end
end

local function read_states()
	states = call("MGET", unpack(KEYS))
	for key = 1, #states do
		if not states[key] or #states[key] < STATE_BYTES then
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
	local admitted, state, expires, in_place, t = prepared(states[key], 1, key)
	if state and in_place then
		states[key], changes[key] = with_tail(state, states[key]), changes[key] or true
	elseif state then
		states[key], changes[key] = state, expires or 0
	end
	return admitted > 0, expires, t
end

-- Twin of each Scripted::arguments. A step that `is_read_only` moves no window's end.
local function arguments_of(item, cost, is_read_only)
	local kind, charged_at = item.kind, item.at and item.at + 1 or 0
	if kind == BUCKET then
		return bucket_arguments(item, cost)
	elseif kind == CHARGE_LOG then
		return cost, charged_at, item.capacity, item.period, item.capacity + 1000, item.max_rewrites or MAX_REWRITES
	elseif kind == CALENDAR then
		local first, middle, last = unpack(item.edges)
		local move = not item.moves_end and KEEP_END or is_read_only and SHOW_END or MOVE_END
		return cost, charged_at, item.capacity, item.period, first, middle, last, move, item.overage, item.keep
	end
	return cost, charged_at, item.capacity, item.period, item.grain, 0
end

-- A limit of 0 has no state. A quota of 0 has, since it may have credits.
local function is_closed(item)
	return item.capacity == 0 and item.kind ~= CALENDAR
end

-- A change of so many units to the item's key, as holds.lua takes it.
local function change_of(item, op, units)
	local kind = is_closed(item) and CLOSED or item.kind
	local arguments = { arguments_of(item, units) }
	return { key = item.key, units = units, kind = kind, op = units > 0 and op or LOOK, arguments = arguments }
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

-- Twin of CalendarWindow::decision.
local function decision_of_account(item, allowed, cost, t, account)
	local decision = decision_of(item, allowed, 0, account.used, t, account.to, account.to)
	decision.remaining = Account.room_in(account, { count = item.capacity }) + account.credits
	decision.overage, decision.credits = account.overage, account.credits
	if not allowed and cost > item.capacity + account.credits + item.overage then
		decision.retry_after = NEVER
	end
	return decision
end

local function decide_on_usage(item, op, cost)
	local cannot_deny = op ~= CHECK and op ~= PEEK
	if is_closed(item) and op ~= RESET then
		return decision_of(item, cannot_deny or cost == 0, cost, 0, now)
	end
	local is_read_only = op == PEEK and not item.is_trial
	op = (cost > 0 or op == RESET) and op or LOOK
	local prepared = ALGORITHMS[item.kind](op, arguments_of(item, cost, is_read_only))
	local admits, expires, t = apply_step(prepared, item.key)
	local allowed = admits or cannot_deny
	if item.kind == CALENDAR then
		return decision_of_account(item, allowed, cost, t, latest_account)
	elseif item.kind == CHARGE_LOG or item.kind == SLIDING_SLICES then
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
	if not item.lockout or (is_closed(item) and op ~= RESET) then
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
	local row = {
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
	if item.has_long_row or decision.history then
		row[10], row[11], row[12], row[13] = detail or 0, decision.overage, decision.credits, decision.history
	end
	return row
end

-- Most calls are about one rate or quota, so the definitions that only other calls need are inside
-- these functions. One would not do, since a function may use at most 60 names from outside it.
local function define_holds()

---- journal.lua
-- Twin of bucket/take_back.rs. A journal is the tail of a bucket's state: six numbers, and a list of
-- slices. A level is a mark here, which is a time and the drops that are left of it then. An amount
-- is whole ticks and the drops left over.
local JOURNAL, JOURNAL_BYTES = ">I7I7I7I7I7I7", 42
local JOURNAL_SLICES, LATEST = 60, 8.5e15

-- Takes the arguments of a bucket's step.
local function bucket_from(_, _, full_ticks, full_rest, drain, tick, max_ticks, period)
	local refill_time = (full_rest > 0 and full_ticks + 1 or full_ticks) * tick
	local grain = math.max(how_many_fit(refill_time, JOURNAL_SLICES), 1)
	return { drain = drain, tick = tick, max_ticks = max_ticks, period = period, grain = grain }
end

-- Compares two marks, or two amounts.
local function is_below(first, rest, other_first, other_rest)
	return first < other_first or (first == other_first and rest < other_rest)
end

local function plus(bucket, at, rest, ticks, more)
	rest = rest + more
	if rest >= bucket.drain then
		ticks, rest = ticks + 1, rest - bucket.drain
	end
	return math.min(at + ticks * bucket.tick, LATEST), rest
end

local function minus(bucket, at, rest, ticks, less)
	rest = rest - less
	if rest < 0 then
		ticks, rest = ticks + 1, rest + bucket.drain
	end
	at = at - ticks * bucket.tick
	if at < 0 then
		return 0, 0
	end
	return at, rest
end

-- How far the second mark is above the first.
local function between(bucket, low_at, low_rest, high_at, high_rest)
	local ticks, rest = how_many_fit(high_at - low_at, bucket.tick), high_rest - low_rest
	if rest < 0 then
		ticks, rest = ticks - 1, rest + bucket.drain
	end
	if ticks < 0 then
		return 0, 0
	end
	return ticks, rest
end

-- The level after a further charge. `anchor` is the time of any tick.
local function after_charge(bucket, anchor, at, rest, time, units)
	time = time - (time - anchor) % bucket.tick
	if time > at then
		at, rest = time, 0
	end
	return plus(bucket, at, rest, time_of(bucket, units))
end

-- Reads the state's journal and brings it up to a mark, or starts a new one.
local function read_journal(bucket, state, t, anchor, at, rest)
	local list_bytes = #state - STATE_BYTES - JOURNAL_BYTES
	local drain, since, base_at, base_rest, seen_at, seen_rest
	if list_bytes >= 0 and list_bytes % SLICE_BYTES == 0 then
		drain, since, base_at, base_rest, seen_at, seen_rest = unpack_struct(JOURNAL, state, STATE_BYTES + 1)
	end
	if drain ~= bucket.drain or seen_at < anchor then
		return { since = t, base_at = at, base_rest = rest, list = "" }
	end
	local list = sub(state, STATE_BYTES + JOURNAL_BYTES + 1)
	if is_below(seen_at, seen_rest, at, rest) then
		local units = units_of(bucket, between(bucket, seen_at, seen_rest, at, rest))
		if units > 0 then
			list = add_to_slices(list, t, units, bucket.grain)
		end
	else
		base_at, base_rest = minus(bucket, base_at, base_rest, between(bucket, at, rest, seen_at, seen_rest))
	end
	local first = 1
	while first < #list do
		local time, units = unpack_struct(SLICE, list, first)
		if time + JOURNAL_SLICES * bucket.grain > t then
			break
		end
		base_at, base_rest = after_charge(bucket, anchor, base_at, base_rest, time, units)
		since, first = time + 1, first + SLICE_BYTES
	end
	return { since = since, base_at = base_at, base_rest = base_rest, list = sub(list, first) }
end

-- Applies `change` to a bucket that a step has just brought up to date, and adds the new level to
-- `readings`. `change` gets the state, the key's time, the last tick and the mark. It gives the new
-- mark and the journal. Returns the last tick.
local function amend(step, key, bucket, change)
	local state, numbers, anchor = states[key], EMPTY, now
	if state ~= EMPTY then
		local ticks, rest, writer
		anchor, ticks, rest, writer = unpack_struct(STATE, state)
		local flag, t, tick = writer - writer % FORMAT_2_FLAG, math.max(now, anchor), bucket.tick
		if writer - flag ~= bucket.drain then
			ticks, rest = rescaled(ticks, rest, writer - flag, bucket.drain, bucket.max_ticks)
		end
		local at = anchor + ticks * tick
		anchor = t - (t - anchor) % tick
		if not is_below(anchor, 0, at, rest) then
			anchor, at, rest = t, t, 0
		end

		local journal
		at, rest, journal = change(state, t, anchor, at, rest)
		local expires
		state = EMPTY
		if is_below(anchor, 0, at, rest) then
			local tail = pack(JOURNAL, bucket.drain, journal.since, journal.base_at, journal.base_rest, at, rest)
			ticks, rest = between(bucket, anchor, 0, at, rest)
			if ticks >= bucket.max_ticks then
				ticks, rest = bucket.max_ticks, 0
			end
			numbers = pack(STATE, anchor, ticks, rest, bucket.drain + flag)
			state, expires = numbers .. tail .. journal.list, anchor + (rest > 0 and ticks + 1 or ticks) * tick
		end
		step(function()
			return 1, state, expires
		end, key, 1)
	end
	readings[#readings + 1] = numbers .. pack(">I7", 0)
	return anchor
end

-- Enters the newest charge in the journal, as of `delay` from now. Returns the last tick.
local function note_charge(step, key, bucket, units, delay)
	return amend(step, key, bucket, function(state, t, anchor, at, rest)
		local before_at, before_rest = minus(bucket, at, rest, time_of(bucket, units))
		if before_at < anchor then
			before_at, before_rest = anchor, 0
		end
		local journal = read_journal(bucket, state, t, anchor, before_at, before_rest)
		journal.list = add_to_slices(journal.list, t + delay, units, bucket.grain)
		local later_at, later_rest = after_charge(bucket, anchor, before_at, before_rest, t + delay, units)
		if is_below(at, rest, later_at, later_rest) then
			return later_at, later_rest, journal
		end
		return at, rest, journal
	end)
end

-- Takes back units of the charge that counts from `charged_at`. The last two arguments are the
-- level that it would have made in an empty bucket, as its hold has it.
local function take_back(step, key, bucket, units, charged_at, alone_at, alone_rest)
	amend(step, key, bucket, function(state, t, anchor, at, rest)
		local journal = read_journal(bucket, state, t, anchor, at, rest)
		local is_listed = charged_at >= journal.since
		if is_listed then
			journal.list = take_from_slices(journal.list, charged_at, units, bucket.grain)
		end
		local list, newest = journal.list, 0
		local lowest_at, lowest_rest = journal.base_at, journal.base_rest
		for start = 1, #list, SLICE_BYTES do
			local held
			newest, held = unpack_struct(SLICE, list, start)
			lowest_at, lowest_rest = after_charge(bucket, anchor, lowest_at, lowest_rest, newest, held)
		end
		-- Format 1 kept no journal, so its charges are never listed.
		if (is_listed or alone_rest < FORMAT_2_FLAG) and newest <= t and alone_at >= anchor then
			local left_ticks, left_rest = between(bucket, anchor, 0, alone_at, alone_rest % FORMAT_2_FLAG)
			local ticks, less = time_of(bucket, units)
			if is_below(left_ticks, left_rest, ticks, less) then
				ticks, less = left_ticks, left_rest
			end
			at, rest = minus(bucket, at, rest, ticks, less)
		end
		if is_below(at, rest, lowest_at, lowest_rest) then
			return at, rest, journal
		end
		return lowest_at, lowest_rest, journal
	end)
end

---- holds.lua
-- Twin of store/holds.rs. A hold is a key with four numbers: the time that the charge counts from,
-- the reservation's expiry and, for a bucket, the mark that the charge would have made alone.
--
-- `step` is the driver's way to apply a prepared step to a key. A `change` is a number of `units` on
-- a `key`, with the `kind`, `op` and `arguments` of a step that has that cost.
local GRACE = 3600e6

-- A note from batch/write_back.lua that is under the hold's name becomes the hold's tail.
local function set_hold(step, key, charged_at, expires, alone_at, alone_rest)
	step(function(old)
		local is_note = old ~= EMPTY and select(2, unpack_struct(STATE, old)) == 0
		local note = is_note and old or sub(old, STATE_BYTES + 1)
		return 1, pack(STATE, charged_at, expires, alone_at, alone_rest) .. note, expires + GRACE
	end, key, 1)
end

local function drop_hold()
	return 1, EMPTY
end

-- Charges a change as of a turn that is `delay` away.
local function book_turn(step, change, delay)
	local key, kind, op, arguments = change.key, change.kind, change.op, change.arguments
	if kind == SLIDING_SLICES then
		local cost, charged_at, count, period, grain = unpack(arguments)
		step(ALGORITHMS[kind](op, cost, charged_at, count, period, grain, delay), key, 1)
	elseif kind == BUCKET then
		step(ALGORITHMS[kind](op, unpack(arguments)), key, 1)
		if op == RECORD then
			note_charge(step, key, bucket_from(unpack(arguments)), change.units, delay)
		end
	end
end

-- `change` is what the reservation has charged. Only a bucket needs more of it than its kind.
local function place_hold(step, hold_key, ttl, delay, change)
	local alone_at, alone_rest = 0, change.kind == CALENDAR and KEPT_FLAG or 0
	if change.kind == BUCKET and change.op == RECORD then
		local bucket = bucket_from(unpack(change.arguments))
		-- A booked turn is in the journal already.
		local start = delay > 0 and now + delay or note_charge(step, change.key, bucket, change.units, 0)
		alone_at, alone_rest = plus(bucket, start, 0, time_of(bucket, change.units))
	end
	set_hold(step, hold_key, now + delay, now + delay + ttl, alone_at, alone_rest + FORMAT_2_FLAG)
end

-- A reservation has the limit that it was made under. If the key's rate has changed since, the old
-- one must not drain what others have charged.
local function correct_bucket(step, change, charged_at, alone_at, alone_rest)
	local key, bucket = change.key, bucket_from(unpack(change.arguments))
	step(ALGORITHMS[BUCKET](LOOK, unpack(change.arguments)), key, 1)
	local writer = select(4, unpack_struct(STATE, states[key])) % FORMAT_2_FLAG
	if change.op == RECORD then
		bucket.drain = writer > 0 and writer or bucket.drain
		local ticks, rest = time_of(bucket, change.units)
		step(ALGORITHMS[BUCKET](RECORD, ticks, rest, 0, 0, bucket.drain, bucket.tick, bucket.max_ticks), key, 1)
	elseif writer == bucket.drain then
		take_back(step, key, bucket, change.units, charged_at, alone_at, alone_rest)
	else
		-- What is left of the charge is unknown, so the level is only reported.
		readings[#readings + 1] = sub(states[key], 1, STATE_BYTES) .. pack(">I7", 0)
	end
end

-- Applies a change to the charge that counts from `charged_at`.
local function correct(step, change, charged_at, alone_at, alone_rest)
	local key, kind, op, arguments = change.key, change.kind, change.op, change.arguments
	if op == LOOK or kind == CLOSED then
		return
	elseif kind == BUCKET then
		correct_bucket(step, change, charged_at, alone_at, alone_rest)
	elseif op == RECORD and kind ~= CALENDAR then
		step(ALGORITHMS[kind](op, unpack(arguments)), key, 1)
	else
		-- A window gets the charge's time plus 1, since 0 means no time.
		step(ALGORITHMS[kind](op, change.units, charged_at + 1, unpack(arguments, 3)), key, 1)
	end
end

-- Format 1 made a plain rate's reservation on a bucket. If that bucket will not be carried over any
-- more, what a settlement adds to it must reach the slices too. They join KEYS, so that the driver
-- writes them.
local function carry_excess_over(step, change)
	local name = successor_name(KEYS[change.key])
	if not name or select(4, unpack_struct(STATE, states[change.key])) < FORMAT_2_FLAG then
		return
	end
	local key = 1
	while KEYS[key] and KEYS[key] ~= name do
		key = key + 1
	end
	KEYS[key], states[key] = name, states[key] or read_state(name) -- luacheck: ignore 122
	local period = bucket_from(unpack(change.arguments)).period
	step(ALGORITHMS[SLIDING_SLICES](RECORD, change.units, 0, 0, period, divide_up(period, 60), 0), key, 1)
	table.remove(readings)
end

-- Removes the hold and corrects its charge. Says whether there was a hold.
local function settle_hold(step, hold_key, change)
	local charged_at, expires, alone_at, alone_rest = unpack_struct(STATE, states[hold_key])
	if expires == 0 or now >= expires + GRACE then
		return false
	end
	step(drop_hold, hold_key, 1)
	correct(step, change, charged_at, alone_at, alone_rest)
	if alone_rest < FORMAT_2_FLAG and change.kind == BUCKET and change.op == RECORD then
		carry_excess_over(step, change)
	end
	return true
end

-- Extends a hold. Returns false if it is gone or has expired.
local function renew_hold(step, hold_key, ttl)
	local charged_at, expires, alone_at, alone_rest = unpack_struct(STATE, states[hold_key])
	if now < expires then
		set_hold(step, hold_key, charged_at, now + ttl, alone_at, alone_rest)
	end
	return now < expires
end
	return bucket_from, place_hold, settle_hold, GRACE, renew_hold, book_turn, correct
end

local function answer_any(request)
	local bucket_from, place_hold, settle_hold, _, renew_hold, book_turn, correct = define_holds()

---- credits.lua
-- Twin of Account::grant. A grant leaves a record of its amount under a name that is made of its id,
-- so that it has one effect. The record has its expiry, the amount's size, and 1 if it is negative.
local GRANT_MEMORY = 100 * DAY
local GRANTED, REPEATED, OTHER_AMOUNT, TOO_MANY = 1, 0, -1, -2

-- Gives the outcome. If it is GRANTED, the account has changed, and the new record and its expiry
-- follow.
local function grant(account, record, amount)
	local expires, size, is_negative = unpack_struct(STATE, record)
	if expires > now then
		return amount == (is_negative == 1 and -size or size) and REPEATED or OTHER_AMOUNT
	elseif account.credits + amount > MAX_USED then
		return TOO_MANY
	end
	-- A late refund must find the window that spent these credits.
	account.credits, account.keep = math.max(account.credits + amount, 0), math.max(account.keep, 1)
	account.is_changed = true
	-- Only an operator can make these keys, and they are money.
	most_kept_keys = math.huge
	expires = now + GRANT_MEMORY
	return GRANTED, pack(STATE, expires, math.abs(amount), amount < 0 and 1 or 0, FORMAT_2_FLAG + KEPT_FLAG), expires
end

---- portable/groups.lua
-- Twin of store/group.rs: what several items need of one key, and how their results become one
-- verdict.

-- Items on one key must fit together. An item makes room for the others of its own mode or a
-- stricter one, but of two any-of items only one is charged.
local function need_of(item)
	local need = 0
	for _, other in ipairs(request) do
		local is_in_its_place = other ~= item and other.mode == ANY_OF and item.mode == ANY_OF
		if other.key == item.key and other.mode <= item.mode and not is_in_its_place then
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

-- Of the items in a mode, the first with the least measure, if there is any.
local function least(mode, measure)
	local found
	for _, item in ipairs(request) do
		if item.mode == mode and (not found or measure(item) < measure(found)) then
			found = item
		end
	end
	return found
end

local function wait_of(item)
	return item.result.retry_after
end

-- The first any-of item with the shortest wait, if there is any. If one fits, that is the one that
-- is charged.
local function best_any_of()
	return least(ANY_OF, wait_of)
end

-- Whether an allowed check charges the item.
local function is_charged(item)
	return item.result.allowed and (item.mode ~= ANY_OF or item == best_any_of())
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

-- An allowed request reports one any-of item: the first that fit and has units left, or else the
-- first with any left, or else the one that is whole again soonest.
local function any_of_rank(item)
	local result = item.result
	if result.remaining > 0 then
		return result.allowed and -2 or -1
	end
	return item.capacity > 0 and result.reset_after or NEVER
end

-- The allowed item with the fewest units remaining. A rate or quota comes before a concurrent
-- limit.
local function tightest()
	local function slack(item)
		return item.result.remaining + (item.kind == SLOTS and 2 * MAX_COUNT or 0)
	end
	local enforced, any_of = least(ENFORCED, slack), least(ANY_OF, any_of_rank)
	if any_of and (not enforced or slack(any_of) < slack(enforced)) then
		return any_of
	end
	return enforced
end

local function verdict(detail)
	local denied = denial()
	local item = denied or tightest() or request[1]
	if denied or item.mode == ENFORCED then
		return as_list(item, item.result, detail)
	end
	-- The request is allowed, even if this shadow or any-of item had no room for it.
	local figures_alone = setmetatable({ allowed = true, retry_after = 0 }, { __index = item.result })
	return as_list(item, figures_alone, detail)
end

---- portable/operations.lua
-- Every operation, on any number of items. It mirrors store/group.rs, store/holds.rs and
-- store/waiting.rs. Each operation sets every item's `result`, and some set its `detail`.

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
		if is_charged(item) then
			item.result = item.kind == SLOTS and decide_on_slots(item, RECORD, 1, TAKE, request.ttl)
				or decide(item, RECORD, item.cost)
		end
	end
end

-- Twin of Limit::longest_booking.
local function longest_booking(item)
	local is_slices = item.kind == SLIDING_SLICES
	if item.lockout or not (is_slices or item.tick == 1) then
		return 0
	end
	local grain = is_slices and item.grain or bucket_from(arguments_of(item, 0)).grain
	local thousandths = is_slices and math.max(item.capacity * 1000, 1) or item.drain
	local between_turns = math.max(grain, (mul_div(item.period, 1000, thousandths)))
	local longest = math.min(between_turns * 1000, 3600e6)
	if request.ttl and item.cost > 1 then
		local queue = math.min(grain * 10, 10e6)
		return math.min(longest, queue + mul_div(item.cost * 1000, item.period, thousandths))
	end
	return longest
end

-- Turns a waiter's denial into a turn, if all of its items can book one and that is soon enough.
-- Gives the wait.
local function book()
	local delay, within = 0, request.wait
	for _, item in ipairs(request) do
		if item.mode ~= ENFORCED or need_of(item) ~= item.cost or item.is_paused then
			return
		end
		delay, within = math.max(delay, item.result.retry_after), math.min(within, longest_booking(item))
	end
	if delay > within then
		return
	end
	for _, item in ipairs(request) do
		book_turn(apply_step, change_of(item, RECORD, item.cost), delay)
		item.result = look(item)
		item.result.retry_after = delay
		-- From this and the reset time, `unbook` can work out the turn.
		item.detail = math.max(item.result.reset_after - delay, 0)
	end
	return delay
end

local function place_holds(delay)
	for _, item in ipairs(request) do
		if item.hold_key and is_charged(item) and not is_closed(item) then
			place_hold(apply_step, item.hold_key, request.ttl, delay, change_of(item, RECORD, item.cost))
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
		place_holds(delay)
	end
end

-- Of several any-of items, a record charges the first that fits, or else the first.
local function record()
	local alternatives = {}
	for _, item in ipairs(request) do
		alternatives[#alternatives + 1] = item.mode == ANY_OF and item or nil
	end
	local chosen
	for _, item in ipairs(alternatives[2] and alternatives or {}) do
		try(item, false)
		chosen = chosen or item.result.allowed and item
		item.result.allowed, item.result.retry_after = true, 0
	end
	for _, item in ipairs(request) do
		if item.mode ~= ANY_OF or item == (chosen or alternatives[1]) then
			item.result = decide(item, RECORD, item.cost)
		end
	end
end

-- The other operations act on each item alone, and return its result.
local ON_EACH = {}

function ON_EACH.peek(item)
	try(item, false)
	return item.result
end

function ON_EACH.usage(item)
	try(item, false)
	if item.kind == CALENDAR then
		local past, history = Account.past_of(latest_account), {}
		for at = 1, #past, PAST_BYTES do
			local from, to, used, overage, credits_used = unpack_struct(PAST, past, at)
			history[#history + 1] = { from, to, used, overage, credits_used }
		end
		item.result.history = history
	end
	return item.result
end

function ON_EACH.grant(item)
	local quota = Account.quota_from(arguments_of(item, 0))
	local account = Account.read(states[item.key], quota)
	local outcome, memo, memo_expires = grant(account, states[item.grant_key], request.amount)
	if outcome == GRANTED then
		apply_step(function()
			return 1, Account.write(account, quota, account.handle_bytes == 0 and item.handle or nil)
		end, item.key)
		apply_step(function()
			return 1, memo, memo_expires
		end, item.grant_key)
	end
	return look(item), outcome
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
	local change = change_of(item, item.actual < item.cost and REFUND or RECORD, math.abs(item.actual - item.cost))
	local found = settle_hold(apply_step, item.hold_key, change)
	return look(item), found and 1 or 0
end

function ON_EACH.renew(item)
	if item.kind == SLOTS then
		return change_slot(item, RENEW)
	end
	-- A limit of 0 holds nothing that could run out.
	local found = is_closed(item) or renew_hold(apply_step, item.hold_key, request.ttl)
	return look(item), found and 1 or 0
end

function ON_EACH.unbook(item)
	correct(apply_step, change_of(item, REFUND, item.cost), item.booked[1] - item.booked[2], 0, 0)
	return look(item)
end

if request.op == CHECK then
	check()
elseif request.name == "record" then
	record()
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

local function write_back(request)
	local bucket_from, place_hold, settle_hold, GRACE = define_holds()

---- receipts.lua
-- A receipt is a key with the number of the last call that ran under it, and perhaps that call's
-- reply. A call with that number or a lower one does nothing, so it cannot take effect twice.
local RECEIPT_LIFETIME = "86400000"

-- Gives the receipt, if it shows that the call with this number must not run.
local function spent_receipt(name, number)
	local receipt = call("MGET", name)[1]
	return receipt and #receipt >= 7 and unpack_struct(">I7", receipt) >= number and receipt
end

local function write_receipt(name, number, reply)
	call("PSETEX", name, RECEIPT_LIFETIME, pack(">I7", number) .. reply)
end

---- late_charges.lua
-- What a process granted, recorded or refunded while it could not reach Redis. Each function here
-- adds `units` to a key as of the time when that happened, or takes them off if they are negative.
-- The charges were made from `first_at` to `last_at`. What has run out by now is dropped. A
-- function gives the time that the units count from, if that is not their own.
local LATE = {}

local function set_state(step, key, state, expires)
	step(function()
		return 1, state, expires
	end, key, 1)
end

-- Gives the numbers of a state, which are 0 if it has run out or cannot be read.
local function look_at(step, change)
	step(ALGORITHMS[change.kind](LOOK, unpack(change.arguments)), change.key, 1)
	return unpack_struct(STATE, states[change.key])
end

local function plus_units(used, units)
	return math.max(math.min(used + units, MAX_USED), 0)
end

-- A refund can arrive before its charge, which another process has yet to write back. What it finds
-- nothing to take from waits in a key of its own, and is taken off the window's next late charges.
-- This adds so many units to what waits or, if they are negative, takes them. It gives what it took.
local function change_early_refunds(name, window_end, units)
	local head, member = split_name(name)
	local waiting = head and head .. "refunded~" .. member
	local state = waiting and redis.pcall("MGET", waiting)[1]
	local ends, held = unpack_struct(STATE, state and #state == STATE_BYTES and state or EMPTY)
	held = ends == window_end and held or 0
	local left = plus_units(held, units)
	if left == held or not head or not run_unless_moving("MGET", head, waiting) then
		return 0
	end
	write(waiting, left > 0 and pack(STATE, window_end, left, 0, FORMAT_2_FLAG) or EMPTY, now + GRACE)
	return held - left
end

-- A quota keeps closed windows, so it gives nothing only if the window is no longer kept.
LATE[CALENDAR] = function(step, change, units, first_at, last_at)
	local key, quota = change.key, Account.quota_from(unpack(change.arguments))
	local account, at = Account.read(states[key], quota), units > 0 and first_at or last_at
	local from, to = Account.edges_at(quota, at)
	if units < 0 then
		local left = -units - Account.refund_at(account, math.min(at, now), -units)
		if left > 0 and to then
			change_early_refunds(KEYS[key], to, left)
		end
	else
		units = units - (to and change_early_refunds(KEYS[key], to, -units) or 0)
		if units > 0 and not Account.charge_closed_window(account, quota, at, units) then
			if account.used == 0 and to and to > now then
				Account.open_window(account, math.min(at, now), from, to)
			elseif account.used == 0 or at < account.from and (to or 0) <= now then
				return
			end
			-- The window starts no later than this charge, so that a refund of it is taken.
			account.first_charge = math.max(math.min(account.first_charge, at), account.to - MAX_LENGTH)
			Account.spend(account, account, quota, units)
		end
	end
	local state, expires, in_place = Account.write(account, quota)
	step(function()
		return 1, state, expires, in_place
	end, key, 1)
	return at
end

LATE[FIXED_WINDOW] = function(step, change, units, first_at, last_at)
	local period, grain = unpack(change.arguments, 4, 5)
	local start, used = look_at(step, change)
	local own_start = math.min(first_at, now) - math.min(first_at, now) % grain
	if units < 0 and last_at < start or units > 0 and own_start + period <= now then
		return
	end
	start, used = used > 0 and start or own_start, plus_units(used, units)
	set_state(step, change.key, used > 0 and pack(STATE, start, used, 0, FORMAT_2_FLAG) or EMPTY, start + period)
	return math.max(start, first_at)
end

LATE[SLIDING_COUNTER] = function(step, change, units, _, last_at)
	local period = change.arguments[4]
	local written_at, previous, current = look_at(step, change)
	local t = math.max(now, written_at)
	local start = t - t % period
	if written_at < start then
		previous, current = current, 0
	end
	if last_at >= start then
		current = plus_units(current, units)
	elseif last_at >= start - period then
		previous = plus_units(previous, units)
	end
	local state = previous + current > 0 and pack(STATE, t, previous, current, FORMAT_2_FLAG) or EMPTY
	set_state(step, change.key, state, start + 2 * period)
end

-- A refund with no `first_at` is of the newest charges.
local function refund_sliding(step, change, units, first_at)
	local charged_at = first_at > 0 and first_at + 1 or 0
	step(ALGORITHMS[change.kind](REFUND, -units, charged_at, unpack(change.arguments, 3)), change.key, 1)
end

LATE[SLIDING_SLICES] = function(step, change, units, first_at, last_at)
	local count, period, grain = unpack(change.arguments, 3, 5)
	if last_at + period <= now then
		return
	elseif units < 0 then
		return refund_sliding(step, change, units, first_at)
	end
	step(ALGORITHMS[SLIDING_SLICES](RECORD, units, 0, count, period, grain, last_at - now), change.key, 1)
end

-- A log grows only at its end, so the charge counts from its newest entry if that is later.
LATE[CHARGE_LOG] = function(step, change, units, first_at, last_at)
	local period, real_now = change.arguments[4], now
	if last_at + period <= now then
		return
	elseif units < 0 then
		return refund_sliding(step, change, units, first_at)
	end
	step(ALGORITHMS[CHARGE_LOG](LOOK, unpack(change.arguments)), change.key, 1)
	local _, _, _, reset_after = unpack_struct(READING, readings[#readings])
	local stamp = math.min(now, math.max(last_at, now + reset_after - period))
	now = stamp
	step(ALGORITHMS[CHARGE_LOG](RECORD, units, unpack(change.arguments, 2)), change.key, 1)
	now = real_now
	return stamp
end

-- The caller has taken off what has drained since.
LATE[BUCKET] = function(step, change, units)
	local ticks, rest = time_of(bucket_from(unpack(change.arguments)), math.abs(units))
	step(ALGORITHMS[BUCKET](units > 0 and RECORD or REFUND, ticks, rest, unpack(change.arguments, 3)), change.key, 1)
	return now
end

-- A lock-out or a pause lasts from `first_at` to `last_at`. For a lock-out, the units are offences.
LATE[OFFENCES] = function(step, change, units, first_at, last_at)
	local start, length, offences = look_at(step, change)
	if last_at > start + length and last_at + DAY > now then
		-- Several processes that lock a key out at once have seen one offence.
		offences = plus_units(offences, first_at < start + length and units - 1 or units)
		start = math.min(first_at, now)
		local state = pack(STATE, start, last_at - start, offences, FORMAT_2_FLAG + KEPT_FLAG)
		set_state(step, change.key, state, last_at + DAY)
	end
end

LATE[PAUSE] = function(step, change, _, _, last_at)
	step(ALGORITHMS[PAUSE](RECORD, math.max(last_at - now, 0)), change.key, 1)
end

local function charge_late(step, change, units, first_at, last_at)
	if units ~= 0 and change.kind ~= CLOSED then
		return LATE[change.kind](step, change, units, first_at, last_at)
	end
end

-- Settles a hold as of the time `at`, and says whether there was one.
local function settle_late(step, hold_key, change, at)
	if change.kind == BUCKET or change.kind ~= CALENDAR and change.op ~= RECORD then
		return settle_hold(step, hold_key, change)
	end
	local charged_at = unpack_struct(STATE, states[hold_key])
	local found = settle_hold(step, hold_key, { op = LOOK })
	if found and change.op == RECORD then
		-- A quota's excess belongs to the window of its estimate, for as long as that is kept.
		if change.kind ~= CALENDAR or not charge_late(step, change, change.units, charged_at, charged_at) then
			charge_late(step, change, change.units, at, at)
		end
	elseif found then
		charge_late(step, change, -change.units, charged_at, charged_at)
	end
	return found
end

-- Any process may settle a reservation that a failure policy granted, and so may do it before the
-- granting one has caught up. It then leaves a note under the hold's name: the cost that is still to
-- be charged plus 1, with no expiry time.
local function leave_note(step, hold_key, cost)
	if states[hold_key] == EMPTY then
		set_state(step, hold_key, pack(STATE, cost + 1, 0, 0, FORMAT_2_FLAG), now + GRACE)
	end
end

-- Makes a reservation of a rate that a failure policy granted at the time `at`, as if Redis had.
-- A bucket has lost `drained` units since.
local function adopt(step, hold_key, change, at, expires, drained)
	local state = states[hold_key]
	local note, held_until = unpack_struct(STATE, state)
	if held_until > 0 then
		-- The call that got no reply has reserved it. That may have been after its settlement.
		if #state > STATE_BYTES then
			local excess = unpack_struct(STATE, state, STATE_BYTES + 1) - 1 - change.units
			change.op, change.units = excess < 0 and REFUND or excess > 0 and RECORD or LOOK, math.abs(excess)
			settle_late(step, hold_key, change, now)
		end
		return
	end
	change.units = math.max((note > 0 and note - 1 or change.units) - drained, 0)
	local from = charge_late(step, change, change.units, at, at) or at
	if note == 0 and expires + GRACE > now then
		change.op = change.units > 0 and RECORD or LOOK
		place_hold(step, hold_key, expires - from, from - now, change)
	end
end

---- portable/write_back.lua
-- Charges, refunds, reserves and settles what a client could not send at the time. It works once for each
-- receipt, and gives 1 if this was that once.
local receipt = KEYS[request.receipt_key]
if spent_receipt(receipt, 1) then
	return 0
end
for _, item in ipairs(request) do
	if item.kind == SLOTS then
		decide_on_slots(item, REFUND, 1, FREE)
	elseif item.held_until then
		adopt(apply_step, item.hold_key, change_of(item, RECORD, item.cost), item.at, item.held_until, 0)
	elseif item.hold then
		local change = change_of(item, item.actual < item.cost and REFUND or RECORD, math.abs(item.actual - item.cost))
		local found = settle_late(apply_step, item.hold_key, change, item.at)
		leave_note(apply_step, item.hold_key, found and 0 or item.actual)
	else
		local units = item.is_refund and -item.cost or item.cost
		charge_late(apply_step, change_of(item, RECORD, item.cost), units, item.at, item.at)
	end
end
write_receipt(receipt, 1, "")
return 1
end

local is_valid, request = pcall(read_request)
if not is_valid then
	return redis.error_reply("ERR ratewell: " .. (item_number and "item " .. item_number .. ": " or "") .. request)
end

carry_over(request)
read_states()
local item = request[1]
local is_simple = #request == 1
	and request.name ~= "usage"
	and #KEYS == 1
	and item.mode == ENFORCED
	and item.kind ~= SLOTS
	and not item.booked
local reply = is_simple and { as_list(item, decide(item, request.op, item.cost)) }
	or (request.receipt_key and write_back or answer_any)(request)
write_states()
make_room_for_kept_keys()
return reply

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

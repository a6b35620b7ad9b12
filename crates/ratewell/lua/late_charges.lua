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

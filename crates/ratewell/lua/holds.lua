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

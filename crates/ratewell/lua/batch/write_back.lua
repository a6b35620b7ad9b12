-- The instructions of a write-back, which script/write_back.rs has written.
local CHARGE_LATE, ADOPT, SETTLE_LATE = 6, 7, 8

-- Any process may settle a reservation, and so may do it before the one that granted it has caught
-- up. It then leaves a note under the hold's name: the actual cost plus 1, with no expiry time.
local function leave_note(step, hold_key, actual)
	if states[hold_key] == EMPTY then
		set_state(step, hold_key, pack(STATE, actual + 1, 0, 0, FORMAT_2_FLAG), now + GRACE)
	end
end

local function change_slot(step, change, what, ttl, hold)
	step(ALGORITHMS[SLOTS](change.op, what, 0, 0, ttl, hold), change.key, 1)
end

local function read_hold()
	local hold
	hold, position = unpack_struct("c16", program, position)
	return hold
end

INSTRUCTIONS[CHARGE_LATE] = function(_, step)
	local first_at, last_at, change = read_number(), read_number(), read_change()
	charge_late(step, change, change.op == REFUND and -change.units or change.units, first_at, last_at)
end

-- Makes a reservation that the failure policy granted, as if Redis had granted it.
INSTRUCTIONS[ADOPT] = function(hold_key, step)
	local at, expires, drained, hold, change = read_number(), read_number(), read_number(), read_hold(), read_change()
	local state = states[hold_key]
	local note, held_until = unpack_struct(STATE, state)
	if change.kind == SLOTS then
		local is_open = note == 0 and expires > now
		return change_slot(step, change, is_open and TAKE or FREE, expires - now, hold)
	elseif held_until > 0 then
		-- The call that got no reply has reserved it. That may have been after its settlement.
		if #state > STATE_BYTES then
			local excess = unpack_struct(STATE, state, STATE_BYTES + 1) - 1 - change.units
			change.op, change.units = excess < 0 and REFUND or excess > 0 and RECORD or LOOK, math.abs(excess)
			settle_late(step, hold_key, change, now)
		end
		return
	end
	change.units = math.max((note > 0 and note - 1 or change.units) - drained, 0)
	charge_late(step, change, change.units, at, at)
	if note == 0 and expires + GRACE > now then
		local from = change.kind == BUCKET and now or at
		change.op = change.units > 0 and RECORD or LOOK
		place_hold(step, hold_key, expires - from, from - now, change)
	end
end

INSTRUCTIONS[SETTLE_LATE] = function(hold_key, step)
	local at, actual, is_by_policy = read_number(), read_number(), read_number() == 1
	local hold, change = read_hold(), read_change()
	if change.kind == SLOTS then
		change_slot(step, change, FREE, 0, hold)
	elseif settle_late(step, hold_key, change, at) then
		actual = 0
	end
	if is_by_policy then
		leave_note(step, hold_key, actual)
	end
end

-- The caller reads no answers from a write-back, and needs its receipt even if nothing changed.
is_write_back = true

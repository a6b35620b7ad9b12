-- The instructions of a write-back, which script/write_back.rs has written.
local CHARGE_LATE, ADOPT, SETTLE_LATE = 6, 7, 8

local function change_slot(step, change, what, ttl, hold)
	step(ALGORITHMS[SLOTS](change.op, what, 0, 0, ttl, hold), change.key, 1)
end

local function read_hold()
	local hold
	hold, position = unpack_struct("c16", program, position)
	return hold
end

-- The process's clock may be ahead of Redis's, so it also says how far in its own future the last
-- charge is. That is 0, but for a booked turn and the end of a lock-out or a pause.
INSTRUCTIONS[CHARGE_LATE] = function(_, step)
	local first_at, last_at, ahead, change = read_number(), read_number(), read_number(), read_change()
	local units = change.op == REFUND and -change.units or change.units
	last_at = math.min(last_at, now + ahead)
	charge_late(step, change, units, math.min(first_at, last_at), last_at)
end

INSTRUCTIONS[ADOPT] = function(hold_key, step)
	local at, expires, drained, hold, change = read_number(), read_number(), read_number(), read_hold(), read_change()
	if change.kind == SLOTS then
		local is_open = states[hold_key] == EMPTY and expires > now
		change_slot(step, change, is_open and TAKE or FREE, expires - now, hold)
	else
		adopt(step, hold_key, change, at, expires, drained)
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

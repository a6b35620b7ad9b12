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

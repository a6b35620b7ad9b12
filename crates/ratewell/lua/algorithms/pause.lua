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

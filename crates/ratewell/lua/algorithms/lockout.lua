-- Twin of lockout.rs. It runs one of two prepared steps on a key's usage, depending on whether the
-- key is locked out, and records any offence. Byte N of ARGV[2] is the number of the key that has
-- key N's offences.
ALGORITHMS[LOCKOUT] = function(op, usage, usage_when_locked_out, offends, steps)
	usage, usage_when_locked_out = prepared_steps[usage], prepared_steps[usage_when_locked_out]
	local offence_keys, byte = ARGV[2], string.byte
	local look = ALGORITHMS[OFFENCES](op == RESET and RESET or PEEK, steps)
	local offend = ALGORITHMS[OFFENCES](RECORD, steps)

	-- Applies a step to the offences. Returns false if the key was locked out.
	local function on_offences(prepared, key, state)
		local admitted, new_state, expires = prepared(#state >= STATE_BYTES and state or EMPTY, 1)
		if new_state then
			late_writes = late_writes or {}
			late_writes[key] = { state = new_state, expires = expires }
		end
		return admitted > 0
	end

	local function offences_state(key)
		return late_writes and late_writes[key] and late_writes[key].state or states[key]
	end

	return function(state, times, key, is_spared)
		local offences_key = byte(offence_keys, key)
		local offences = late_writes and offences_state(offences_key) or states[offences_key]
		if offences and offences ~= EMPTY and not on_offences(look, offences_key, offences) then
			local _, new_state, expires, in_place = usage_when_locked_out(state, 1, key)
			return 0, new_state, expires, in_place
		end
		local admitted, new_state, expires, in_place, _, can_never_fit = usage(state, times, key)
		if admitted < times and offends == 1 and not is_spared and not can_never_fit then
			on_offences(offend, offences_key, offences_state(offences_key) or EMPTY)
		end
		return admitted, new_state, expires, in_place
	end
end

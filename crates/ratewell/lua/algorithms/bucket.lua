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

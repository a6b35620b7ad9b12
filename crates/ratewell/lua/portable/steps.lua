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

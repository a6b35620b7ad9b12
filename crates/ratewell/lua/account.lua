-- Twin of account.rs: what a key has under a calendar quota. The state starts with nine numbers:
--   the time of the open window's first charge, its units used, and the time from that charge to its
--   end; the flags plus how many closed windows to keep; the window's start, its overage and its
--   credits used; the balance of credits; and the length of the key's handle.
-- The handle follows, and then five numbers for each closed window, newest first.
--
-- An account is a table that is also its own open window, with `from`, `to`, `used`, `overage` and
-- `credits_used`. No window is open while `used` is 0. A `quota` has a limit's `count`, `overage`,
-- `keep` and `grain`, and the edges `first`, `middle` and `last` of two windows.
local ACCOUNT, ACCOUNT_BYTES = ">I7I7I7I7I7I7I7I7I7", 63
local PAST, PAST_BYTES = ">I7I7I7I7I7", 35
local MAX_KEEP, LONGEST_RETENTION, FOREVER = 400, 36500 * DAY, 9e15

-- The functions are in a table, since a script can have only 200 locals.
local Account = {}

-- Takes the arguments of a calendar quota's step.
function Account.quota_from(_, _, count, grain, first, middle, last, _, overage, keep)
	return { count = count, grain = grain, first = first, middle = middle, last = last, overage = overage, keep = keep }
end

-- A little longer than any `keep` windows in a row.
function Account.retention(keep, grain)
	return keep > 0 and math.min(keep * (grain + grain / 30) + DAY / 12, LONGEST_RETENTION) or 0
end

-- The edges of the window that a time is in, if the quota has them.
function Account.edges_at(quota, time)
	if time >= quota.first and time < quota.middle then
		return quota.first, quota.middle
	elseif time >= quota.middle and time < quota.last then
		return quota.middle, quota.last
	end
end

-- Most steps change only the nine numbers, so the rest is cut out of the state on demand.
function Account.past_of(account)
	return account.past or sub(account.state, ACCOUNT_BYTES + account.handle_bytes + 1)
end

function Account.set_past(account, past)
	account.past = sub(past, 1, account.keep * PAST_BYTES)
end

function Account.packed_window(window)
	return window.used > 0 and pack(PAST, window.from, window.to, window.used, window.overage, window.credits_used)
		or ""
end

-- When the newest closed window ended, or 0.
function Account.last_closed(account)
	local past, at = account.past, 1
	if not past then
		past, at = account.state, ACCOUNT_BYTES + account.handle_bytes + 1
	end
	return #past > at and unpack_struct(">I7", past, at + 7) or 0
end

-- When the account equals a fresh one.
function Account.end_of(account, quota)
	if account.credits > 0 then
		return FOREVER
	end
	local last = account.used > 0 and account.to or Account.last_closed(account)
	return last > 0 and last + Account.retention(account.keep, quota.grain) or 0
end

function Account.forget_open_window(account)
	account.used, account.overage, account.credits_used, account.is_changed = 0, 0, 0, true
end

function Account.head_of(account)
	return pack(
		ACCOUNT,
		account.first_charge,
		account.used,
		account.to - account.first_charge,
		FORMAT_2_FLAG + KEPT_FLAG + account.keep,
		account.from,
		account.overage,
		account.credits_used,
		account.credits,
		account.handle_bytes
	)
end

-- Gives the account as of now. A state that cannot be read is a fresh account.
function Account.read(state, quota)
	local first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes
	if #state >= ACCOUNT_BYTES then
		first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes =
			unpack_struct(ACCOUNT, state)
	else
		-- Format 1 has only the open window, and not its start.
		first_charge, used, length = unpack_struct(STATE, state)
		flags, from, overage, credits_used, credits, handle_bytes = used > 0 and 1 or 0, first_charge, 0, 0, 0, 0
		local start, ends = Account.edges_at(quota, first_charge)
		from = ends == first_charge + length and start or from
	end
	local account = {
		state = state,
		first_charge = first_charge,
		from = from,
		to = first_charge + length,
		used = used,
		overage = overage,
		credits_used = credits_used,
		credits = credits,
		keep = flags % KEPT_FLAG,
		handle_bytes = handle_bytes,
		is_kept = flags % FORMAT_2_FLAG >= KEPT_FLAG,
		is_changed = false,
		ends = 0,
	}
	local past_bytes = math.max(#state - ACCOUNT_BYTES, 0) - handle_bytes
	local is_readable = first_charge <= MAX_TIME
		and length <= MAX_LENGTH
		and overage + credits_used <= used
		and math.max(used, credits) <= MAX_USED
		and account.keep <= MAX_KEEP
		and past_bytes >= 0
		and past_bytes % PAST_BYTES == 0
	account.ends = is_readable and Account.end_of(account, quota) or 0
	if account.ends <= now and state ~= EMPTY then
		account = Account.read(EMPTY, quota)
		account.is_changed = true
	elseif used > 0 and account.to <= now then
		Account.set_past(account, Account.packed_window(account) .. Account.past_of(account))
		Account.forget_open_window(account)
	end
	return account
end

-- Gives what a step does: the new state if there is one, its expiry, and whether it is in place.
-- `handle` is the key as people know it, for an account whose name has only its hash.
function Account.write(account, quota, handle)
	if not account.is_changed then
		return
	end
	local ends = Account.end_of(account, quota)
	if ends <= now then
		return EMPTY
	elseif account.is_kept and ends == account.ends and not account.past and not handle then
		return Account.head_of(account), ends, true
	end
	local past = Account.past_of(account)
	handle = handle or sub(account.state, ACCOUNT_BYTES + 1, ACCOUNT_BYTES + account.handle_bytes)
	account.handle_bytes = #handle
	return Account.head_of(account) .. handle .. past, ends, false
end

function Account.open_window(account, time, from, to)
	account.first_charge, account.from, account.to =
		time, math.min(math.max(from, Account.last_closed(account)), time), to
end

function Account.room_in(window, quota)
	return math.max(quota.count - (window.used - window.overage - window.credits_used), 0)
end

-- Takes from the window, then from credits, and then from overage. A quota with no overage has the
-- rest as a debt in its window.
function Account.spend(account, window, quota, units)
	units = math.min(units, MAX_USED - window.used)
	local beyond = units - Account.room_in(window, quota)
	if beyond > 0 then
		local credits = math.min(beyond, account.credits)
		account.credits, window.credits_used = account.credits - credits, window.credits_used + credits
		window.overage = window.overage + (quota.overage > 0 and beyond - credits or 0)
	end
	window.used, account.keep, account.is_changed = window.used + units, math.max(account.keep, quota.keep), true
end

-- Gives back in the reverse order, and says how many units that was.
function Account.give_back(account, window, units)
	units = math.min(units, window.used)
	local overage = math.min(units, window.overage)
	local credits = math.min(units - overage, window.credits_used)
	window.used, window.overage = window.used - units, window.overage - overage
	window.credits_used, account.credits = window.credits_used - credits, math.min(account.credits + credits, MAX_USED)
	account.is_changed = account.is_changed or units > 0
	return units
end

-- The closed window that a time is in, and its place in `past`. If there is none, it is an unused
-- one that fills the gap between its neighbours.
function Account.closed_window_at(account, past, time)
	local gap_ends = account.used > 0 and account.from or FOREVER
	for at = 1, #past, PAST_BYTES do
		local from, to, used, overage, credits_used = unpack_struct(PAST, past, at)
		if time >= to then
			return { from = to, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, at
		elseif time >= from then
			return { from = from, to = to, used = used, overage = overage, credits_used = credits_used }, at
		end
		gap_ends = from
	end
	return { from = 0, to = gap_ends, used = 0, overage = 0, credits_used = 0 }, #past + 1
end

-- Refunds a charge that was made at this time, and says how many units that gave back.
function Account.refund_at(account, time, units)
	if account.used > 0 and time >= account.first_charge then
		return time < account.to and Account.give_back(account, account, units) or 0
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	units = Account.give_back(account, window, units)
	if units > 0 then
		Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + PAST_BYTES))
	end
	return units
end

-- Charges the closed window that a time is in. Returns false if there is none, or it is not kept.
function Account.charge_closed_window(account, quota, time, units)
	if account.used > 0 and time >= account.from then
		return false
	end
	local past = Account.past_of(account)
	local window, at = Account.closed_window_at(account, past, time)
	local replaced = window.used > 0 and PAST_BYTES or 0
	if window.used == 0 then
		local from, to = Account.edges_at(quota, time)
		local keep = math.max(account.keep, quota.keep)
		if not to or to > now or to + Account.retention(keep, quota.grain) <= now or at > keep * PAST_BYTES then
			return false
		end
		window.from, window.to = math.max(window.from, from), math.min(window.to, to)
	end
	Account.spend(account, window, quota, units)
	Account.set_past(account, sub(past, 1, at - 1) .. Account.packed_window(window) .. sub(past, at + replaced))
	return true
end

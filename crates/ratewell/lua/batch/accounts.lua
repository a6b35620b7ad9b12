-- How the batch script and Rust tell each other of accounts.

-- ARGV[5] has a key's number and its handle, for each key that has one. Few steps need them.
local handles
local function handle_of(wanted)
	if not handles then
		handles = {}
		local list, at = ARGV[5] or "", 1
		while at <= #list do
			local key, handle
			key, handle, at = unpack_struct("<BHc0", list, at)
			handles[key] = handle
		end
	end
	return handles[wanted]
end

-- The reply has each account's nine numbers as the first step found them. The closed windows can be
-- long, so they follow only when a step may change one.
local HEAD, HEAD_AND_PAST, reported = 1, 2, {}
local function report_account(key, account, with_past)
	if not reported[key] then
		accounts[#accounts + 1], reported[key] = pack(">BH", key, ACCOUNT_BYTES) .. Account.head_of(account), HEAD
	end
	if with_past and reported[key] == HEAD then
		local past = Account.past_of(account)
		accounts[#accounts + 1], reported[key] = pack(">BH", key, #past) .. past, HEAD_AND_PAST
	end
end

-- The commonest check, with no table made for the account: its window is open, and has room for the
-- whole cost or leaves all of it to credits that do not run out. The step that this gives does what the
-- general one would, or else gives nothing. `edge` is where the window must end, if that matters.
function Account.quick_check(quota, cost, edge)
	local count, usual_flags = quota.count, FORMAT_2_FLAG + KEPT_FLAG + quota.keep
	local retention = Account.retention(quota.keep, quota.grain)
	return function(state, times, key)
		if #state < ACCOUNT_BYTES then
			return
		end
		local first_charge, used, length, flags, from, overage, credits_used, credits, handle_bytes =
			unpack_struct(ACCOUNT, state)
		local units, to, own = cost * times, first_charge + length, used - overage - credits_used
		local is_usual = flags == usual_flags
			and used > 0
			and own >= 0
			and used + units + credits <= MAX_USED
			and first_charge <= now
			and now < to
			and length <= MAX_LENGTH
			and to == (edge or to)
			and #state >= ACCOUNT_BYTES + handle_bytes
			and (#state - ACCOUNT_BYTES - handle_bytes) % PAST_BYTES == 0
			and (handle_bytes > 0 or not handle_of(key))
		if is_usual and own >= count and units < credits then
			credits, credits_used = credits - units, credits_used + units
		elseif not is_usual or own + units > count then
			return
		end
		if not reported[key] then
			accounts[#accounts + 1], reported[key] = pack(">BHc63", key, ACCOUNT_BYTES, state), HEAD
		end
		return pack(
			ACCOUNT,
			first_charge,
			used + units,
			length,
			flags,
			from,
			overage,
			credits_used,
			credits,
			handle_bytes
		),
			credits > 0 and FOREVER or to + retention
	end
end

-- Twin of Account::grant. A grant leaves a record of its amount under a name that is made of its id,
-- so that it has one effect. The record has its expiry, the amount's size, and 1 if it is negative.
local GRANT_MEMORY = 100 * DAY
local GRANTED, REPEATED, OTHER_AMOUNT, TOO_MANY = 1, 0, -1, -2

-- Gives the outcome. If it is GRANTED, the account has changed, and the new record and its expiry
-- follow.
local function grant(account, record, amount)
	local expires, size, is_negative = unpack_struct(STATE, record)
	if expires > now then
		return amount == (is_negative == 1 and -size or size) and REPEATED or OTHER_AMOUNT
	elseif account.credits + amount > MAX_USED then
		return TOO_MANY
	end
	-- A late refund must find the window that spent these credits.
	account.credits, account.keep = math.max(account.credits + amount, 0), math.max(account.keep, 1)
	account.is_changed = true
	-- Only an operator can make these keys, and they are money.
	most_kept_keys = math.huge
	expires = now + GRANT_MEMORY
	return GRANTED, pack(STATE, expires, math.abs(amount), amount < 0 and 1 or 0, FORMAT_2_FLAG + KEPT_FLAG), expires
end

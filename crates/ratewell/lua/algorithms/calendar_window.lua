-- Twin of calendar_window.rs. Lua has no time zones, so the caller gives the edges of two windows. If
-- now is in neither, no step can be prepared. `move` says what becomes of an open window that ends
-- elsewhere than at the next edge.
--
-- Each driver defines `handle_of(key)`, and `report_account(key, account, with_past)`, by which it
-- learns of an account before a step changes it. It may define `Account.quick_check` too.
local KEEP_END, MOVE_END, SHOW_END = 0, 1, 2

ALGORITHMS[CALENDAR] = function(op, cost, charged_at, ...)
	local quota, move = Account.quota_from(cost, charged_at, ...), select(6, ...)
	local start, edge = Account.edges_at(quota, now)
	if not edge then
		return nil
	end

	local function charge_now(account, t, units)
		if account.used == 0 then
			Account.open_window(account, t, start, edge)
		end
		Account.spend(account, account, quota, units)
	end

	-- Gives how many of `times` equal requests it admitted.
	local function apply(account, t, times)
		if op == REFUND and charged_at > 0 then
			Account.refund_at(account, charged_at - 1, cost)
		elseif op == REFUND then
			Account.give_back(account, account, cost)
		elseif op == RECORD then
			if charged_at == 0 or not Account.charge_closed_window(account, quota, charged_at - 1, cost) then
				charge_now(account, t, cost * times)
			end
		elseif op == CHECK or op == PEEK then
			local room = Account.room_in(account, quota)
				+ account.credits
				+ math.max(quota.overage - account.overage, 0)
			if cost * times > room then
				times = how_many_fit(room, cost)
			end
			if times > 0 and op == CHECK then
				charge_now(account, t, cost * times)
			elseif times == 0 and account.ends > 0 and not account.is_kept then
				-- A spent quota is never charged again, so a denial must take its key's expiry away.
				account.is_changed = true
			end
		end
		return times
	end

	local quick_check = op == CHECK and cost > 0 and Account.quick_check
	quick_check = quick_check and quick_check(quota, cost, move ~= KEEP_END and edge)

	-- Beside what every step gives, it says whether the cost could never fit.
	return function(state, times, key)
		if quick_check then
			local head, expires = quick_check(state, times, key)
			if head then
				return times, head, expires, true, now, false
			end
		end
		local account, t, is_moved = Account.read(state, quota), now, false
		report_account(key, account, charged_at > 0 and (account.used == 0 or charged_at <= account.first_charge))
		if op == RESET and account.used > 0 then
			Account.forget_open_window(account)
		elseif account.used > 0 and account.first_charge > now then
			local back = clock_step(account.first_charge, quota.grain)
			t, account.from, account.to =
				account.first_charge - back, math.max(account.from - back, 0), account.to - back
			account.first_charge, account.is_changed = t, account.is_changed or back > 0
		elseif account.used > 0 and move ~= KEEP_END and account.to ~= edge then
			account.first_charge, account.to, is_moved = math.max(account.first_charge, edge - MAX_LENGTH), edge, true
			account.is_changed = account.is_changed or move == MOVE_END
		end
		local admitted = apply(account, t, times)
		local can_never_fit = cost > quota.count + account.credits + quota.overage
		if move == SHOW_END and is_moved then
			return admitted, nil, nil, false, t, can_never_fit
		end
		local handle = account.is_changed and account.handle_bytes == 0 and handle_of(key) or nil
		local new_state, expires, in_place = Account.write(account, quota, handle)
		return admitted, new_state, expires, in_place, t, can_never_fit
	end
end

-- Twin of slots.rs. The key is a sorted set of holds, each scored with its expiry. Like a charge
-- log, this works on the key itself and reports a reading.
local TAKE, RENEW, FREE, FREE_ALL = 1, 2, 3, 4

ALGORITHMS[SLOTS] = function(_, change, count, need, ttl, hold)
	-- Expired slots go a few at a time, so that no step holds Redis for long.
	local MOST_TRIMMED = 32

	local function expiry_at(key, rank)
		return tonumber(call("ZRANGE", key, rank, rank, "WITHSCORES")[2])
	end

	return function(_, _, key_number)
		local key = KEYS[key_number]
		local size = redis.pcall("ZCARD", key)
		local is_other_type = type(size) == "table"
		if is_other_type and not size.err:find("WRONGTYPE") then
			error(size.err, 0)
		end
		if is_other_type or (change == FREE_ALL and size > 0) then
			call("DEL", key)
			size = 0
		end
		local expired = size > 0 and call("ZCOUNT", key, "-inf", format("%d", now)) or 0
		local used, changed = size - expired, false

		if change == TAKE then
			changed = need == 0 or used + need <= count
			if changed then
				used = used + call("ZADD", key, format("%d", now + ttl), hold)
			end
		elseif change == FREE and expired == 0 and used > 1 then
			changed = call("ZREM", key, hold) == 1
			if changed then
				used = used - 1
			end
		elseif used > 0 and (change == FREE or change == RENEW) then
			changed = tonumber(call("ZSCORE", key, hold) or 0) > now
			-- A freed slot expires, and the key stays until the call ends: a migrating slot refuses
			-- one that was just deleted.
			if changed then
				call("ZADD", key, change == FREE and "0" or format("%d", now + ttl), hold)
			end
			if changed and change == FREE then
				used, expired = used - 1, expired + 1
			end
		end

		local fits = change == TAKE and changed or used + need <= count
		local first, last, state = now, now, nil
		if used > 0 then
			if not fits then
				first = expiry_at(key, expired)
			end
			last = changed and change ~= FREE and used == 1 and now + ttl or expiry_at(key, "-1")
			if changed and change ~= FREE then
				call("PEXPIRE", key, lifetime(last))
			end
			state = WRITTEN
		end
		if used == 0 and expired > 0 and expired <= MOST_TRIMMED then
			state = EMPTY
		elseif expired > 0 then
			call("ZREMRANGEBYRANK", key, "0", math.min(expired, MOST_TRIMMED) - 1)
		end
		readings[#readings + 1] = pack(READING, changed and 1 or 0, used, first - now, last - now, now)
		return (fits or need == 0) and 1 or 0, state
	end
end

-- Reads what stored format 1 kept in another form, or under another name.
-- docs/internals/stored-format.md lists those cases.
--
-- A former name is not among KEYS. It has the same hash tag as its successor, so it is on the same
-- node. If it were declared, every call would have a key that is missing, and Redis refuses such a
-- call for as long as its slot is moving.

-- The numbers of a state that format 1 started, and that has not been carried over yet.
local function former_state(name)
	local reply = redis.pcall("MGET", name)
	if reply[1] and #reply[1] == STATE_BYTES then
		local stamp, second, third, fourth = unpack_struct(STATE, reply[1])
		if fourth < FORMAT_2_FLAG and stamp <= MAX_TIME then
			return stamp, second, third, fourth
		end
	end
end

-- The former state stays, because a limit that names its algorithm may still be using it.
local function mark_as_carried_over(name)
	local fourth = select(4, former_state(name))
	if fourth then
		call("SETRANGE", name, STATE_BYTES - 7, pack(">I7", fourth + FORMAT_2_FLAG))
	end
end

-- The units in a former leaky bucket, and the time to count them from. That is its last charge, or
-- later if a debt would have lasted for longer than a period.
local function former_bucket(name, period)
	local anchor, ticks, rest, drain = former_state(name)
	if not anchor or rest >= drain or anchor + ticks < now then
		return 0
	end
	local left = ticks - math.max(now - anchor, 0)
	local units = units_of({ period = period, tick = 1, drain = drain }, left, rest)
	return units, math.max(math.min(anchor, now), now + left + 1 - period)
end

-- The name that a key of 60 sliding slices had, when its limit was a leaky bucket.
local function former_bucket_name(name)
	local head, period, ending = match(name, "^([^}]*}:[^/]*=)ss(/[^/]+)/60([:#].*)")
	if head then
		return head .. "lb" .. period .. ending
	end
	local count
	head, count, period, ending = match(name, "^([^}]*}:[^/]*)ss(/%d+)(/[^/]+)/60([/:#].*)")
	return head and head .. "lb" .. count .. period .. count .. ending
end

-- The reverse: the name of a leaky bucket's key, if its limit could have been a plain rate.
local function successor_name(name)
	local head, parameters, ending = match(name, "^([^}]*}:[^/]*=)lb(/[^/:#]+)([:#].*)")
	if not head then
		local _
		head, parameters, _, ending = match(name, "^([^}]*}:[^/]*)lb((/%d+)/[^/]+)%3([/:#].*)")
	end
	return head and head .. "ss" .. parameters .. "/60" .. ending
end

-- Format 1 kept slices as it keeps a log, with each one stamped at its start.
local function slices_from_log(log, grain)
	local slices, used = {}, 0
	local offset, before = unpack_struct(">I7I7", log[1])
	for at = 2, #log do
		local start, total = unpack_struct(">I7I7", log[at])
		local time, units = start - offset + grain - 1, (total - before) % 2 ^ 52
		slices[at - 1], used, before = pack(">I7I7", time, units), used + units, total
	end
	return table.concat(slices), used
end

-- What has been found for each key so far. It is stored only with a change, so a reservation that
-- format 1 made can be settled until then.
local former_by_key = {}

-- The list of slices that a key with no state starts from, and their total.
local function former_slices(key, period, grain)
	local former = former_by_key[key]
	if not former then
		former = { list = "", used = 0 }
		former_by_key[key] = former
		local log = redis.pcall("LRANGE", KEYS[key], "0", "-1")
		if log[1] and #table.concat(log) == 14 * #log then
			former.list, former.used = slices_from_log(log, grain)
		else
			local name = former_bucket_name(KEYS[key])
			local units, time = 0, nil
			if name then
				units, time = former_bucket(name, period)
			end
			if units > 0 then
				former.list, former.used, former.name = pack(">I7I7", time, units), units, name
			end
		end
	end
	return former.list, former.used
end

local function forget_former_slices(key)
	local former = former_by_key[key]
	if former.name then
		mark_as_carried_over(former.name)
	end
	former.list, former.used, former.name = "", 0, nil
end

local function renamed(name, identity)
	local head, ending = match(name, "^([^}]*}:)[^:#]*(.*)")
	return head and head .. identity .. ending
end

-- Copies offences, a pause or a quota's window from its former name, unless it has a state here.
local function carry_state_over(name, former_name, is_window)
	local stamp, second, third, fourth = former_state(former_name)
	if not stamp then
		return
	end
	-- A window has its length in its third number, and the others in their second.
	local expires = stamp + math.min(is_window and third or second, MAX_LENGTH) + DAY
	if expires > now and not call("MGET", name)[1] then
		write(name, pack(STATE, stamp, second, third, fourth + FORMAT_2_FLAG), expires)
	end
	mark_as_carried_over(former_name)
end

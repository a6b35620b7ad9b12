-- Twin of slices.rs. A list of slices is a string of pairs, oldest first: the time of a slice's last
-- charge, and its units. Each function gives a new list.
local SLICE, SLICE_BYTES = ">I7I7", 14

-- Gives the position of the slice that has this time, or else of where it belongs. If there is such
-- a slice, its time and units follow.
local function find_slice(list, time, grain)
	local start = time - time % grain
	local low, high = 0, #list / SLICE_BYTES
	while low < high do
		local middle = (low + high - (low + high) % 2) / 2
		if unpack_struct(SLICE, list, 1 + middle * SLICE_BYTES) < start then
			low = middle + 1
		else
			high = middle
		end
	end
	local at = 1 + low * SLICE_BYTES
	if at < #list then
		local found, units = unpack_struct(SLICE, list, at)
		if found < start + grain then
			return at, found, units
		end
	end
	return at
end

local function add_to_slices(list, time, units, grain)
	local at, found, held = find_slice(list, time, grain)
	if not found then
		return sub(list, 1, at - 1) .. pack(SLICE, time, units) .. sub(list, at)
	end
	return sub(list, 1, at - 1) .. pack(SLICE, math.max(found, time), held + units) .. sub(list, at + SLICE_BYTES)
end

-- Takes up to `units` from the charge that was made at `time`. It also says how many it took.
local function take_from_slices(list, time, units, grain)
	local at, found, held = find_slice(list, time, grain)
	if not found or found < time then
		return list, 0
	end
	local left = units < held and pack(SLICE, found, held - units) or ""
	return sub(list, 1, at - 1) .. left .. sub(list, at + SLICE_BYTES), math.min(units, held)
end

-- The same for the newest charges, apart from booked turns in later slices than that of `t`.
local function take_newest_slices(list, t, units, grain)
	local at, found = find_slice(list, t, grain)
	local later = found and at + SLICE_BYTES or at
	local first_taken, left, taken = later, "", 0
	while first_taken > 1 and taken < units do
		first_taken = first_taken - SLICE_BYTES
		local time, held = unpack_struct(SLICE, list, first_taken)
		if taken + held > units then
			left = pack(SLICE, time, taken + held - units)
		end
		taken = math.min(taken + held, units)
	end
	return sub(list, 1, first_taken - 1) .. left .. sub(list, later), taken
end

-- The script for PHP's checks of rates and quotas, which charges all of its keys or none. Redis runs
-- a script from the top on every call, so this one defines an algorithm only when a key needs it. It
-- reads no text, and leaves the figures to its caller. Other calls go to the portable script.
--   KEYS      One for each limit, and no two alike.
--   ARGV[1]   Empty, or what overrides_seen.lua reads.
--   ARGV[2]   A time or 0, and the number of key shards. Then for each key, its kind of algorithm
--             and that algorithm's ten arguments. All are little-endian doubles.
--   ARGV[3..] Each key's handle, or "".
-- The reply has eight numbers for each turn below: whether the key had room, the time, the time that
-- the key is at, and five that depend on its algorithm.
local runs_when_full = false
--#include guard.lua
--#include prelude.lua
if ARGV[1] ~= "" then
	--#include portable/overrides_seen.lua
end

local HEADER, HEADER_BYTES = "<dd", 16
local ARGUMENTS, STEP_BYTES = "<dddddddddd", 88
local RESULT = "<I8I8I8I8I8I8I8I8"

local steps = ARGV[2]
local given_time
given_time, key_shards = unpack_struct(HEADER, steps)
read_clock(given_time)

-- A quota's account after its latest step, and what a call with a quota does last.
local latest_account, finish
-- The tried keys whose usage has ended. They are deleted only if they will not be charged, since a
-- key that is gone cannot be written while its slot is moving.
local ended_keys
local results, has_room, key_count = "", true, #KEYS

-- Every key but the last is tried. If they have room, the last is charged, and then the others.
for turn = 1, 2 * key_count - 1 do
	local place = (turn - 1) % key_count + 1
	local operation = turn >= key_count and has_room and CHECK or PEEK
	local kind, arguments_at = unpack_struct("<d", steps, 1 + HEADER_BYTES + (place - 1) * STEP_BYTES)

	if kind == BUCKET and not ALGORITHMS[kind] then
		--#include algorithms/bucket.lua
	elseif kind == FIXED_WINDOW and not ALGORITHMS[kind] then
		--#include algorithms/fixed_window.lua
	elseif kind == SLIDING_SLICES and not ALGORITHMS[kind] then
		--#include bucket_units.lua
		--#include carry_over.lua
		--#include slices.lua
		--#include algorithms/sliding_slices.lua
	elseif kind == CALENDAR and not ALGORITHMS[kind] then
		--#include kept_keys.lua
		--#include account.lua
		local function report_account(_, reported)
			latest_account = reported
		end
		local function handle_of(number)
			return ARGV[2 + number] ~= "" and ARGV[2 + number] or nil
		end
		--#include algorithms/calendar_window.lua
		finish = make_room_for_kept_keys
	end

	local step = ALGORITHMS[kind](operation, unpack_struct(ARGUMENTS, steps, arguments_at))
	if not step then
		return redis.error_reply(format("ERR ratewell: WRONG_TIME %d: edges must span Redis's time", now))
	end
	local state = read_state(KEYS[place])
	local admitted, changed, expires, in_place, t = step(state, 1, place)
	if in_place then
		call("SETRANGE", KEYS[place], "0", changed)
	elseif changed == EMPTY and turn < key_count then
		ended_keys = ended_keys or {}
		table.insert(ended_keys, KEYS[place])
	elseif changed then
		write(KEYS[place], changed, expires)
	end

	if kind == SLIDING_SLICES then
		local _, used, retry_after, reset_after, at = unpack_struct(READING, readings[#readings])
		results = results .. pack(RESULT, admitted, now, at, used, retry_after, reset_after, 0, 0)
	elseif kind == CALENDAR then
		local it = latest_account
		results = results .. pack(RESULT, admitted, now, t, it.to, it.used, it.overage, it.credits_used, it.credits)
	else
		results = results .. pack(RESULT, admitted, now, t, expires or 0, unpack_struct(STATE, changed or state))
	end

	has_room = has_room and admitted > 0
	if turn == key_count and not has_room then
		for _, name in ipairs(ended_keys or {}) do
			write(name, EMPTY)
		end
		break
	end
end
if finish then
	finish()
end
return results

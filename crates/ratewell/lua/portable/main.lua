-- Ratewell's portable script, which any language can call. spec/README.md describes its calls.
--   KEYS      For each item in turn: its usage, then its offences, pause, hold and grant as needed.
--   ARGV[1]   The operation, with its options.
--   ARGV[2..] One item each: an algorithm, a rate, and options.
-- scripts/assemble-script puts it together from crates/ratewell/lua, so make changes there.
local runs_when_full = false
--#include guard.lua
--#include prelude.lua
--#include portable/overrides_seen.lua
--#include algorithms/bucket.lua
--#include bucket_units.lua
--#include portable/rate.lua
--#include portable/buckets.lua
--#include portable/bucket_check.lua
--#include carry_over.lua
--#include slices.lua
--#include algorithms/sliding_slices.lua
--#include portable/slices_check.lua
--#include kept_keys.lua
--#include algorithms/fixed_window.lua
--#include algorithms/sliding_counter.lua
--#include algorithms/charge_log.lua
--#include account.lua
--#include portable/accounts.lua
--#include algorithms/calendar_window.lua
--#include algorithms/offences.lua
--#include algorithms/pause.lua
--#include algorithms/slots.lua
--#include portable/figures.lua
--#include portable/arguments.lua
--#include portable/steps.lua

-- Most calls are about one rate or quota, so the definitions that only other calls need are inside
-- these functions. One would not do, since a function may use at most 60 names from outside it.
local function define_holds()
	--#include journal.lua
	--#include holds.lua
	return bucket_from, place_hold, settle_hold, GRACE, renew_hold, book_turn, correct
end

local function answer_any(request)
	local bucket_from, place_hold, settle_hold, _, renew_hold, book_turn, correct = define_holds()
	--#include credits.lua
	--#include portable/groups.lua
	--#include portable/operations.lua
end

local function write_back(request)
	local bucket_from, place_hold, settle_hold, GRACE = define_holds()
	--#include receipts.lua
	--#include late_charges.lua
	--#include portable/write_back.lua
end

local is_valid, request = pcall(read_request)
if not is_valid then
	return redis.error_reply("ERR ratewell: " .. (item_number and "item " .. item_number .. ": " or "") .. request)
end

carry_over(request)
read_states()
local item = request[1]
local is_simple = #request == 1
	and request.name ~= "usage"
	and #KEYS == 1
	and item.mode == ENFORCED
	and item.kind ~= SLOTS
	and not item.booked
local reply = is_simple and { as_list(item, decide(item, request.op, item.cost)) }
	or (request.receipt_key and write_back or answer_any)(request)
write_states()
make_room_for_kept_keys()
return reply

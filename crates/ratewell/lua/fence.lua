-- Finds out what became of a call that got no reply, and keeps it from running if it has not yet.
--   KEYS[1]  The call's receipt.
--   ARGV[1]  The call's number.
-- It gives the receipt, or nil if the call has changed nothing.
local runs_when_full = false
--#include guard.lua
--#include prelude.lua
--#include receipts.lua
local number = tonumber(ARGV[1])
return spent_receipt(KEYS[1], number) or write_receipt(KEYS[1], number, "")

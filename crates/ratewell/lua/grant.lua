-- Adds credits to an account, or takes them back, and gives the outcome that credits.lua names.
--   KEYS     The account, and the record of this grant.
--   ARGV[1]  The time or 0, the number of key shards, the amount, and the arguments of a step.
--   ARGV[2]  The key's handle, if the account's name has only its hash.
local runs_when_full = false
--#include guard.lua
--#include prelude.lua
--#include kept_keys.lua
--#include account.lua
--#include credits.lua
local given_time, shards, amount, position = unpack_struct("<ddd", ARGV[1])
key_shards = shards
read_clock(given_time)
local quota = Account.quota_from(unpack_struct("<dddddddddd", ARGV[1], position))
local state = read_state(KEYS[1])
local account = Account.read(state, quota)
local outcome, record, record_expires = grant(account, read_state(KEYS[2]), amount)
if outcome == GRANTED then
	local new_state, expires, in_place = Account.write(account, quota, account.handle_bytes == 0 and ARGV[2] or nil)
	write(KEYS[1], in_place and with_tail(new_state, state) or new_state, expires)
	write(KEYS[2], record, record_expires, true)
end
return outcome

-- The script that Rust calls, with a batch of requests.
--   KEYS     Every key that the batch may touch. The program names them by their numbers.
--   ARGV[1]  The program from encode.rs: a time, the number of key shards, the prepared steps, and
--            what to apply to each key.
--   ARGV[2]  Only with lock-outs: for each key, the number of the key that has its offences.
--   ARGV[3]  If there are any: the keys whose state may still be under a name of stored format 1.
--   ARGV[4]  If the call has a receipt, its number. The receipt is then the last of KEYS.
--   ARGV[5]  If there are any: the handles of quotas' keys, as accounts.lua reads them.
-- This file has what driver.lua shares with the files that are put between the two.
local program = ARGV[1]
local given_time, prepared_count, position
given_time, key_shards, prepared_count, position = unpack_struct("<dHH", program)
read_clock(given_time)

-- An algorithm's arguments in the program.
local ARGUMENTS, ARGUMENTS_BYTES = "<dddddddddd", 80

-- The prepared steps, by number. Requests with the same limit, operation and cost share one.
local prepared_steps = {}
-- Only the script that has instructions.lua fills these in.
local INSTRUCTIONS = {}
local carry_over, is_write_back
-- The changes that steps made to keys other than their own, by key number. The driver writes these
-- last.
local late_writes
-- What accounts.lua adds to the reply.
local accounts = {}

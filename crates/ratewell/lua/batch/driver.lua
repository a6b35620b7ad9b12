-- Runs the program. It only admits and writes, because Rust works out each answer from the old
-- states. The reply is the time, the four numbers of each old state side by side, the readings of
-- the states that are too large to send (those of the quick path, and then the others), and quotas'
-- accounts. If a calendar's edges do not span the time, nothing is written and the reply is the time
-- alone.
local byte, keys = string.byte, KEYS

local call_number = ARGV[4] and tonumber(ARGV[4])
local receipt = call_number and table.remove(keys)
if receipt and spent_receipt(receipt, call_number) then
	return "spent"
end

-- A limit of 0 admits nothing.
ALGORITHMS[CLOSED] = function(op)
	return function()
		return op == LOOK and 1 or 0
	end
end

local function read_lockout_lengths(count)
	local lengths = { unpack_struct("<" .. string.rep("d", count), program, position) }
	position = table.remove(lengths)
	return lengths
end

-- Slices are answered from their readings, and quotas from their accounts. So the commonest calls,
-- which have nothing else, send no old states.
local sends_states = next(INSTRUCTIONS) ~= nil

-- Each prepared step has its kind, its operation and ten numbers, which are the arguments of its
-- algorithm. Lock-out lengths or a hold may follow.
for number = 0, prepared_count - 1 do
	local kind, op = byte(program, position, position + 1)
	local numbers_at, prepared = position + 2
	position = numbers_at + ARGUMENTS_BYTES
	if kind == OFFENCES then
		prepared = ALGORITHMS[kind](op, read_lockout_lengths(unpack_struct("<d", program, numbers_at)))
	elseif kind == LOCKOUT then
		local usage, usage_when_locked_out, offends, count = unpack_struct("<dddd", program, numbers_at)
		prepared = ALGORITHMS[kind](op, usage, usage_when_locked_out, offends, read_lockout_lengths(count))
	elseif kind == SLOTS then
		local change, count, need, ttl = unpack_struct("<dddd", program, numbers_at)
		local hold
		hold, position = unpack_struct("c16", program, position)
		prepared = ALGORITHMS[kind](op, change, count, need, ttl, hold)
	else
		prepared = ALGORITHMS[kind](op, unpack_struct(ARGUMENTS, program, numbers_at))
	end
	if not prepared then
		return { now }
	end
	prepared_steps[number] = prepared
	sends_states = sends_states or kind ~= SLIDING_SLICES and kind ~= CALENDAR
end

if ARGV[3] and ARGV[3] ~= "" then
	carry_over(ARGV[3])
end

-- Where Redis has MSETEX and the ACL allows it, keys that expire within the same ten seconds are
-- written at once, with the latest of their expiries. A key that outlives its state reads as
-- unused. The ACL check costs as much as a few writes, so small batches skip it.
local write_soon, groups = write, nil
if #keys >= 8 and select(2, pcall(redis.acl_check_cmd, "MSETEX", "1", keys[1], "", "PX", "1")) == true then
	groups = {}
	write_soon = function(name, state, expires, is_new)
		if state == EMPTY or state == WRITTEN or is_kept(state) then
			return write(name, state, expires, is_new)
		end
		local span = expires - expires % 1e7
		local group = groups[span]
		if not group then
			group = { size = 0, expires = expires }
			groups[span] = group
		end
		local size = group.size + 2
		group[size - 1], group[size], group.size = name, state, size
		if expires > group.expires then
			group.expires = expires
		end
	end
end

-- Most keys have a single step, which comes first in the program and needs no book-keeping. The
-- other keys have a `times` of 0 there.
states = call("MGET", unpack(keys))
local old_states, has_changed = {}, false
for key = 1, #keys do
	local state = states[key]
	if not state or #state < STATE_BYTES then
		state, states[key] = EMPTY, EMPTY
	end
	if sends_states then
		old_states[key] = #state == STATE_BYTES and state or sub(state, 1, STATE_BYTES)
	end
	local number, times = byte(program, position, position + 1)
	position = position + 2
	if times > 0 then
		local _, new_state, expires, in_place = prepared_steps[number](state, times, key)
		if in_place then
			call("SETRANGE", keys[key], "0", new_state)
		elseif new_state then
			write_soon(keys[key], new_state, expires, state == EMPTY)
		end
		-- The old state must not be taken for the current one.
		states[key], has_changed = not new_state and state, has_changed or new_state
	end
end
if groups then
	for _, group in pairs(groups) do
		local size = group.size
		group[size + 1], group[size + 2] = "PX", lifetime(group.expires)
		call("MSETEX", format("%d", size / 2), unpack(group, 1, size + 2))
	end
end
local reply = { now, table.concat(old_states), table.concat(readings) }

if position <= #program then
	readings = {}
	local expiries, last = {}, #program
	local function step(prepared, key, times, is_spared)
		local admitted, state, expires, in_place = prepared(states[key], times, key, is_spared)
		if state then
			-- The expiry is true for as long as every change to the key has been in place.
			expiries[key] = in_place and (expiries[key] or true) or expires or 0
			states[key] = in_place and with_tail(state, states[key]) or state
		end
		return admitted > 0
	end

	-- The latest request's outcome: whether it was allowed, which items of a group fit, and the
	-- wait for its booked turn.
	local allowed, fits, delay

	-- A group, as in group.rs. One byte says whether it is a record. Then each item is five bytes:
	-- the step that tries it, its key, its mode, whether it is an alternative, and the step that
	-- charges it.
	local function run_group(count)
		local is_record, first = byte(program, position) == 1, position + 1
		local any_of, first_alternative, chosen
		allowed, fits, position = true, {}, first + 5 * count
		for item = 1, count do
			local trial, key, mode, is_alternative = byte(program, first + 5 * item - 5, first + 5 * item - 2)
			fits[item] = (is_record and is_alternative == 0) or step(prepared_steps[trial], key, 1, mode == ANY_OF)
			if mode == ENFORCED then
				allowed = allowed and fits[item]
			elseif mode == ANY_OF then
				any_of = any_of or fits[item]
			end
			if is_alternative == 1 then
				first_alternative = first_alternative or item
				if chosen then
					fits[item] = false
				elseif fits[item] then
					chosen = item
				end
			end
		end
		if is_record then
			any_of, fits[chosen or first_alternative] = true, true
		end
		allowed = allowed and any_of ~= false
		for item = 1, count do
			local trial, key, mode, _, charge = byte(program, first + 5 * item - 5, first + 5 * item - 1)
			if allowed and fits[item] then
				step(prepared_steps[charge], key, 1)
			end
			-- An any-of item commits an offence only if none of them fits, which is known only now.
			if any_of == false and mode == ANY_OF then
				step(prepared_steps[trial], key, 1)
			end
		end
	end

	-- Three bytes are a step, a key and how many times to apply it. With 0 times, the second byte
	-- is an instruction's number, or 0 for a group whose size is the first byte.
	while position <= last do
		local first, second, times = byte(program, position, position + 2)
		position = position + 3
		if times > 0 then
			allowed, delay = step(prepared_steps[first], second, times), 0
		elseif second == 0 then
			delay = 0
			run_group(first)
		else
			delay = INSTRUCTIONS[second](first, step, allowed, fits, delay) or delay
		end
	end

	for key = 1, #keys do
		if expiries[key] == true then
			call("SETRANGE", keys[key], "0", states[key])
		elseif expiries[key] then
			write(keys[key], states[key], expiries[key], old_states[key] == EMPTY)
		end
		has_changed = has_changed or expiries[key]
	end
	reply[4] = table.concat(readings)
end

if late_writes then
	for key, change in pairs(late_writes) do
		write(keys[key], change.state, change.expires)
	end
end

if accounts[1] then
	reply[4], reply[5] = reply[4] or "", table.concat(accounts)
end

-- A call that changed nothing is as good as one that never ran, so it needs no receipt.
if is_write_back then
	write_receipt(receipt, call_number, "")
	return "written"
elseif receipt and has_changed then
	local parts = { pack(">I7", now) }
	for at = 2, #reply do
		parts[at] = pack(">I4", #reply[at]) .. reply[at]
	end
	write_receipt(receipt, call_number, table.concat(parts))
end
return reply

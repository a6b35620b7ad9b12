-- Every operation, on any number of items. It mirrors store/group.rs, store/holds.rs and
-- store/waiting.rs. Each operation sets every item's `result`, and some set its `detail`.

local function look(item)
	if item.kind == SLOTS then
		return decide_on_slots(item, RECORD, 0)
	end
	return decide(item, RECORD, 0)
end

-- Sets the item's result to whether it would fit. For a waiter, a pause denies it too.
local function try(item, offends)
	local need = need_of(item)
	local result = item.kind == SLOTS and decide_on_slots(item, PEEK, need) or decide(item, PEEK, need, offends)
	if request.wait and item.mode == ENFORCED then
		local is_free, ends = apply_step(ALGORITHMS[PAUSE](PEEK), item.pause_key)
		item.is_paused = not is_free
		if item.is_paused and (result.allowed or result.retry_after < ends - now) then
			result.allowed, result.reason, result.retry_after = false, "limit", ends - now
		end
	end
	item.result = result
end

local function charge_those_that_fit()
	for _, item in ipairs(request) do
		if is_charged(item) then
			item.result = item.kind == SLOTS and decide_on_slots(item, RECORD, 1, TAKE, request.ttl)
				or decide(item, RECORD, item.cost)
		end
	end
end

-- Twin of Limit::longest_booking.
local function longest_booking(item)
	local is_slices = item.kind == SLIDING_SLICES
	if item.lockout or not (is_slices or item.tick == 1) then
		return 0
	end
	local grain = is_slices and item.grain or bucket_from(arguments_of(item, 0)).grain
	local thousandths = is_slices and math.max(item.capacity * 1000, 1) or item.drain
	local between_turns = math.max(grain, (mul_div(item.period, 1000, thousandths)))
	local longest = math.min(between_turns * 1000, 3600e6)
	if request.ttl and item.cost > 1 then
		local queue = math.min(grain * 10, 10e6)
		return math.min(longest, queue + mul_div(item.cost * 1000, item.period, thousandths))
	end
	return longest
end

-- Turns a waiter's denial into a turn, if all of its items can book one and that is soon enough.
-- Gives the wait.
local function book()
	local delay, within = 0, request.wait
	for _, item in ipairs(request) do
		if item.mode ~= ENFORCED or need_of(item) ~= item.cost or item.is_paused then
			return
		end
		delay, within = math.max(delay, item.result.retry_after), math.min(within, longest_booking(item))
	end
	if delay > within then
		return
	end
	for _, item in ipairs(request) do
		book_turn(apply_step, change_of(item, RECORD, item.cost), delay)
		item.result = look(item)
		item.result.retry_after = delay
		-- From this and the reset time, `unbook` can work out the turn.
		item.detail = math.max(item.result.reset_after - delay, 0)
	end
	return delay
end

local function place_holds(delay)
	for _, item in ipairs(request) do
		if item.hold_key and is_charged(item) and not is_closed(item) then
			place_hold(apply_step, item.hold_key, request.ttl, delay, change_of(item, RECORD, item.cost))
		end
	end
end

-- Charges all of the items or none. A waiter obeys the limit, so its denial is never an offence.
local function check()
	local offends, delay = not request.wait, nil
	-- An any-of item offends only if all the others deny too, which is not yet known.
	for _, item in ipairs(request) do
		try(item, offends and item.mode ~= ANY_OF)
	end
	local any_of = best_any_of()
	if not denial() then
		charge_those_that_fit()
		delay = 0
	elseif request.wait then
		delay = book()
	elseif any_of and not any_of.result.allowed then
		for _, item in ipairs(request) do
			if item.mode == ANY_OF then
				try(item, true)
			end
		end
	end
	if delay and request.ttl then
		place_holds(delay)
	end
end

-- Of several any-of items, a record charges the first that fits, or else the first.
local function record()
	local alternatives = {}
	for _, item in ipairs(request) do
		alternatives[#alternatives + 1] = item.mode == ANY_OF and item or nil
	end
	local chosen
	for _, item in ipairs(alternatives[2] and alternatives or {}) do
		try(item, false)
		chosen = chosen or item.result.allowed and item
		item.result.allowed, item.result.retry_after = true, 0
	end
	for _, item in ipairs(request) do
		if item.mode ~= ANY_OF or item == (chosen or alternatives[1]) then
			item.result = decide(item, RECORD, item.cost)
		end
	end
end

-- The other operations act on each item alone, and return its result.
local ON_EACH = {}

function ON_EACH.peek(item)
	try(item, false)
	return item.result
end

function ON_EACH.usage(item)
	try(item, false)
	if item.kind == CALENDAR then
		local past, history = Account.past_of(latest_account), {}
		for at = 1, #past, PAST_BYTES do
			local from, to, used, overage, credits_used = unpack_struct(PAST, past, at)
			history[#history + 1] = { from, to, used, overage, credits_used }
		end
		item.result.history = history
	end
	return item.result
end

function ON_EACH.grant(item)
	local quota = Account.quota_from(arguments_of(item, 0))
	local account = Account.read(states[item.key], quota)
	local outcome, memo, memo_expires = grant(account, states[item.grant_key], request.amount)
	if outcome == GRANTED then
		apply_step(function()
			return 1, Account.write(account, quota, account.handle_bytes == 0 and item.handle or nil)
		end, item.key)
		apply_step(function()
			return 1, memo, memo_expires
		end, item.grant_key)
	end
	return look(item), outcome
end

function ON_EACH.refund(item)
	return decide(item, REFUND, item.cost)
end

function ON_EACH.reset(item)
	apply_step(ALGORITHMS[PAUSE](RESET), item.pause_key)
	return item.kind == SLOTS and decide_on_slots(item, RESET, 0, FREE_ALL) or decide(item, RESET, 0)
end

function ON_EACH.pause(item)
	apply_step(ALGORITHMS[PAUSE](RECORD, request.length), item.pause_key)
	return look(item)
end

local function change_slot(item, change)
	local result = decide_on_slots(item, REFUND, 1, change, request.ttl)
	return result, result.has_changed and 1 or 0
end

function ON_EACH.settle(item)
	if item.kind == SLOTS then
		return change_slot(item, FREE)
	end
	local change = change_of(item, item.actual < item.cost and REFUND or RECORD, math.abs(item.actual - item.cost))
	local found = settle_hold(apply_step, item.hold_key, change)
	return look(item), found and 1 or 0
end

function ON_EACH.renew(item)
	if item.kind == SLOTS then
		return change_slot(item, RENEW)
	end
	-- A limit of 0 holds nothing that could run out.
	local found = is_closed(item) or renew_hold(apply_step, item.hold_key, request.ttl)
	return look(item), found and 1 or 0
end

function ON_EACH.unbook(item)
	correct(apply_step, change_of(item, REFUND, item.cost), item.booked[1] - item.booked[2], 0, 0)
	return look(item)
end

if request.op == CHECK then
	check()
elseif request.name == "record" then
	record()
else
	share_rewrites()
	for _, item in ipairs(request) do
		item.result, item.detail = ON_EACH[request.name](item)
	end
end

-- A settlement has found something if any item has, and a renewal has worked only if all have.
local reply, detail = {}, request[1].detail
for number, item in ipairs(request) do
	reply[number] = as_list(item, item.result, item.detail)
	if request.name == "settle" then
		detail = math.max(detail, item.detail)
	end
	if request.name == "renew" then
		detail = math.min(detail, item.detail)
	end
end
if #request > 1 or request[1].mode ~= ENFORCED then
	table.insert(reply, 1, verdict(request.op ~= CHECK and detail or nil))
end
return reply

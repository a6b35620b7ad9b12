-- Every operation, on any number of items. It mirrors store/group.rs, store/holds.rs and
-- store/waiting.rs. Each operation sets every item's `result`, and some set its `detail`.
local LONGEST_BOOKING = 3600e6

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
		if item.result.allowed then
			item.result = item.kind == SLOTS and decide_on_slots(item, RECORD, 1, TAKE, request.ttl)
				or decide(item, RECORD, item.cost)
		end
	end
end

-- Turns a waiter's denial into a turn, if all of its items are plain leaky buckets and that is soon
-- enough. Gives the wait.
local function book()
	local delay = 0
	for _, item in ipairs(request) do
		local is_plain_bucket = item.kind == BUCKET and item.tick == 1 and not item.lockout
		if not is_plain_bucket or item.mode ~= ENFORCED or need_of(item) ~= item.cost or item.is_paused then
			return
		end
		delay = math.max(delay, item.result.retry_after)
	end
	if delay > math.min(request.wait, LONGEST_BOOKING) then
		return
	end
	for _, item in ipairs(request) do
		item.detail = book_turn(apply_step, bucket_to_book(item.key, arguments_of(item, item.cost)), now + delay)
		item.result = look(item)
		item.result.retry_after = delay
	end
	return delay
end

local function place_holds(ttl)
	for _, item in ipairs(request) do
		if item.hold_key and item.result.allowed and item.capacity > 0 then
			place_hold(
				apply_step,
				item.key,
				item.hold_key,
				ttl,
				item.drain or 0,
				item.cost > 0 and item.tick or 0,
				item.max_ticks or 0
			)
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
		place_holds(delay + request.ttl)
	end
end

-- The operations other than a check act on each item alone, and return its result.
local ON_EACH = {}

function ON_EACH.peek(item)
	try(item, false)
	return item.result
end

function ON_EACH.record(item)
	return decide(item, RECORD, item.cost)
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
	local op = item.actual < item.cost and REFUND or item.actual > item.cost and RECORD or LOOK
	local found = settle_hold(
		apply_step,
		item.key,
		item.hold_key,
		item.kind,
		op,
		arguments_of(item, math.abs(item.actual - item.cost))
	)
	return look(item), found and 1 or 0
end

function ON_EACH.renew(item)
	if item.kind == SLOTS then
		return change_slot(item, RENEW)
	end
	-- A limit of 0 holds nothing that could run out.
	local found = item.capacity == 0 or renew_hold(apply_step, item.hold_key, request.ttl)
	return look(item), found and 1 or 0
end

function ON_EACH.unbook(item)
	look(item)
	unbook(apply_step, bucket_to_book(item.key, arguments_of(item, item.cost)), item.booked[1], item.booked[2])
	return look(item)
end

if request.op == CHECK then
	check()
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

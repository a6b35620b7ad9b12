-- Twin of store/group.rs: what several items need of one key, and how their results become one
-- verdict.

-- Items on one key must fit together. An item makes room for the others of its own mode or a
-- stricter one, but of two any-of items only one is charged.
local function need_of(item)
	local need = 0
	for _, other in ipairs(request) do
		local is_in_its_place = other ~= item and other.mode == ANY_OF and item.mode == ANY_OF
		if other.key == item.key and other.mode <= item.mode and not is_in_its_place then
			need = need + other.cost
		end
	end
	return item.cost > 0 and need or 0
end

-- Refunds that rewrite a charge log share the entries that one call may rewrite.
local function share_rewrites()
	local rewriting = 0
	for _, item in ipairs(request) do
		if item.kind == CHARGE_LOG and (item.at or (item.actual or item.cost) < item.cost) then
			rewriting = rewriting + 1
		end
	end
	for _, item in ipairs(request) do
		item.max_rewrites = math.floor(MAX_REWRITES / math.max(rewriting, 1))
	end
end

-- Of the items in a mode, the first with the least measure, if there is any.
local function least(mode, measure)
	local found
	for _, item in ipairs(request) do
		if item.mode == mode and (not found or measure(item) < measure(found)) then
			found = item
		end
	end
	return found
end

local function wait_of(item)
	return item.result.retry_after
end

-- The first any-of item with the shortest wait, if there is any. If one fits, that is the one that
-- is charged.
local function best_any_of()
	return least(ANY_OF, wait_of)
end

-- Whether an allowed check charges the item.
local function is_charged(item)
	return item.result.allowed and (item.mode ~= ANY_OF or item == best_any_of())
end

-- The item whose denial has the longest wait, if the request is denied.
local function denial()
	local longest
	local function consider(item)
		if not item.result.allowed and (not longest or item.result.retry_after > longest.result.retry_after) then
			longest = item
		end
	end
	for _, item in ipairs(request) do
		if item.mode == ENFORCED then
			consider(item)
		end
	end
	local any_of = best_any_of()
	if any_of then
		consider(any_of)
	end
	return longest
end

-- An allowed request reports one any-of item: the first that fit and has units left, or else the
-- first with any left, or else the one that is whole again soonest.
local function any_of_rank(item)
	local result = item.result
	if result.remaining > 0 then
		return result.allowed and -2 or -1
	end
	return item.capacity > 0 and result.reset_after or NEVER
end

-- The allowed item with the fewest units remaining. A rate or quota comes before a concurrent
-- limit.
local function tightest()
	local function slack(item)
		return item.result.remaining + (item.kind == SLOTS and 2 * MAX_COUNT or 0)
	end
	local enforced, any_of = least(ENFORCED, slack), least(ANY_OF, any_of_rank)
	if any_of and (not enforced or slack(any_of) < slack(enforced)) then
		return any_of
	end
	return enforced
end

local function verdict(detail)
	local denied = denial()
	local item = denied or tightest() or request[1]
	if denied or item.mode == ENFORCED then
		return as_list(item, item.result, detail)
	end
	-- The request is allowed, even if this shadow or any-of item had no room for it.
	local figures_alone = setmetatable({ allowed = true, retry_after = 0 }, { __index = item.result })
	return as_list(item, figures_alone, detail)
end

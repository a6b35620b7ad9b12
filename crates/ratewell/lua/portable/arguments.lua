-- Reads the arguments into a request: its operation and options, and a list of items. It changes
-- nothing in Redis, and raises a message for the first fault. The bounds are those of
-- limit/builder.rs.

-- The number of the item that is being read, for error messages.
local item_number

-- Raises an error. `text` is the caller's input, which is quoted in place of the message's %s.
local function refuse(message, text)
	error(text and format(message, '"' .. text:sub(1, 40):gsub("[^ -~]", "?") .. '"') or message, 0)
end

local function read_options(text)
	local options = {}
	if text == "" then
		return options
	end
	if #text > 1024 then
		refuse("the options must be at most 1024 bytes")
	end
	for name, value in string.gmatch(text, "([^ =]*)(%S*) *") do
		if name ~= "" and options[name] then
			refuse("option %s is given twice", name)
		end
		if name ~= "" or value ~= "" then
			options[name] = value
		end
	end
	return options
end

-- Takes an option of `fewest` to `most` whole numbers with commas between them. Gives nothing if it
-- is not there.
local function take_numbers(options, name, least, greatest, fewest, most)
	local text = options[name]
	if not text then
		return
	end
	options[name] = nil
	local numbers, rest = {}, text
	repeat
		local digits
		digits, rest = match(rest, #numbers == 0 and "^=(%d+)(.*)" or "^,(%d+)(.*)")
		local number = tonumber(digits)
		local is_valid = number and number >= least and number <= greatest and #numbers < most
		numbers[#numbers + 1] = number
		if not is_valid or (rest == "" and #numbers < fewest) then
			local many = fewest == most and format("%d", most) or format("%d to %d", fewest, most)
			local what = most == 1 and "a whole number" or many .. " whole numbers"
			refuse(format("%s must be %s from %d to %d, not %%s", name, what, least, greatest), text:sub(2))
		end
	until rest == ""
	return numbers
end

local function take_number(options, name, least, greatest)
	local numbers = options[name] and take_numbers(options, name, least, greatest, 1, 1)
	return numbers and numbers[1]
end

local function refuse_unused(options)
	local name = next(options)
	if not name then
		return
	end
	local uses = {
		burst = "token-bucket and leaky-bucket",
		align = "fixed-window, and no calendar quota",
		edges = "fixed-window",
		move = "a calendar quota",
		was = "a calendar quota",
		overage = "a calendar quota",
		keep = "a calendar quota",
		handle = "a calendar quota",
		amount = "the operation grant",
		slices = "sliding-slices",
		lockout = "rates and quotas",
		at = "refund and write-back",
		back = "write-back",
		["until"] = "the write-back of a calendar quota with a hold",
		actual = "settle",
		booked = "unbook",
		hold = "reserve, settle and renew",
		ttl = "the operations reserve and renew",
		["for"] = "the operation pause",
		wait = "the operations check, peek and reserve",
		now = "the operation",
		shards = "the operation",
		cost = "an item",
		mode = "an item",
	}
	refuse(uses[name] and name .. " is for " .. uses[name] or "option %s is unknown", name)
end

local function read_window(item, options, algorithm, rate)
	local period = item.period
	if algorithm == "fixed-window" and options.edges then
		local first, middle, last = unpack(take_numbers(options, "edges", 0, MAX_TIME, 3, 3))
		if first >= middle or middle >= last or middle - first > MAX_LENGTH or last - middle > MAX_LENGTH then
			refuse("edges must rise, by at most 462 days each")
		end
		if now < first or now >= last then
			-- A caller finds this error by its code, and sends edges for the time that follows the
			-- code.
			refuse(format("WRONG_TIME %d: edges must span Redis's time, which is %d", now, now))
		end
		item.kind, item.edges, item.window =
			CALENDAR, { first, middle, last }, now < middle and middle - first or last - middle
		if options.move and options.move ~= "=end" then
			refuse("move must be end, not %s", options.move:sub(2))
		end
		item.moves_end, item.former_identity = options.move ~= nil, options.was and options.was:sub(2)
		item.handle, item.has_long_row = options.handle and options.handle:sub(2), options.keep or options.overage
		local is_unlimited = options.overage == "=unlimited" or item.capacity == MAX_COUNT
		options.overage = options.overage ~= "=unlimited" and options.overage or nil
		local overage = take_number(options, "overage", 0, MAX_COUNT) or 0
		item.overage, item.keep = is_unlimited and MAX_USED or overage, take_number(options, "keep", 0, MAX_KEEP) or 1
		options.move, options.was, options.handle = nil, nil, nil
	elseif algorithm == "fixed-window" then
		if options.align and options.align ~= "=clock" then
			refuse("align must be clock, not %s", options.align:sub(2))
		end
		item.kind, item.grain, options.align = FIXED_WINDOW, options.align and period or 1, nil
	elseif algorithm == "sliding-counter" then
		item.kind = SLIDING_COUNTER
	elseif algorithm == "sliding-log" then
		if item.capacity > 1e6 then
			refuse("rate %s: a sliding-log's count must be 0 to 1000000; use sliding-slices above", rate)
		end
		item.kind = CHARGE_LOG
	elseif algorithm == "sliding-slices" then
		item.kind, item.grain = SLIDING_SLICES, divide_up(period, take_number(options, "slices", 1, 1000) or 60)
	else
		refuse("algorithm %s is unknown", algorithm)
	end
end

-- Gives a new item, with only its limit.
local function read_limit(options, algorithm, rate)
	if algorithm == "concurrent" then
		return {
			kind = SLOTS,
			window = 0,
			capacity = take_number({ concurrent = "=" .. rate }, "concurrent", 0, 100000),
		}
	end
	local thousandths, period, is_in_months = read_rate(rate)
	if not thousandths then
		refuse(period, rate)
	end
	if is_in_months and (algorithm ~= "fixed-window" or not options.edges) then
		refuse("rate %s: a calendar quota is a fixed-window with edges", rate)
	end
	local item, fault
	if algorithm == "leaky-bucket" or algorithm == "token-bucket" then
		item, fault = bucket_of(algorithm, thousandths, period, take_number(options, "burst", 0, MAX_COUNT))
		if fault then
			refuse(fault)
		end
		item.kind = BUCKET
	else
		-- The fields are set up front, since a table is slow to grow.
		item = {
			capacity = divide_up(thousandths, 1000),
			period = period,
			window = period,
			kind = 0,
			key = 0,
			mode = 0,
			cost = 0,
		}
		read_window(item, options, algorithm, rate)
		if thousandths % 1000 > 0 then
			refuse("rate %s: " .. algorithm .. " needs a whole count; only the buckets take a fraction", rate)
		end
	end
	item.lockout = options.lockout and take_numbers(options, "lockout", 1000, 366 * DAY, 1, 16)
	return item
end

-- Reads an item's options other than its limit and cost.
local function read_item_options(item, options, request)
	local name = request.name
	if options.mode then
		item.mode = options.mode == "=any-of" and ANY_OF
			or options.mode == "=shadow" and SHADOW
			or refuse("mode must be any-of or shadow, not %s", options.mode:sub(2))
		options.mode = nil
	end
	if name == "refund" then
		item.at = take_number(options, "at", 0, MAX_TIME)
	elseif name == "settle" then
		item.actual = take_number(options, "actual", 0, MAX_COUNT) or item.cost
	elseif name == "write-back" then
		item.at = take_number(options, "at", 0, MAX_TIME) or refuse("write-back needs at")
		item.actual = options.hold and (take_number(options, "actual", 0, MAX_COUNT) or item.cost)
		item.held_until = options.hold and item.kind == CALENDAR and take_number(options, "until", 0, MAX_TIME)
		item.is_refund, item.moves_end = take_number(options, "back", 1, 1), nil
		if not item.actual and item.kind ~= CALENDAR then
			refuse("write-back is for calendar quotas and for holds")
		end
	elseif name == "grant" and item.kind ~= CALENDAR then
		refuse("grant is for a calendar quota")
	elseif name == "unbook" then
		item.booked = take_numbers(options, "booked", 0, 2 * MAX_TIME, 2, 2) or refuse("unbook needs booked")
		if item.tick ~= 1 and item.kind ~= SLIDING_SLICES then
			refuse("unbook is for sliding-slices and leaky-bucket")
		end
	end
	if name == "settle" or name == "renew" then
		item.moves_end = nil
	end
	if request.has_holds or item.actual then
		local hold = match(options.hold or "", "^=(%x+)$")
		if not hold or #hold ~= 32 then
			refuse(name .. " needs a hold of 32 hex digits")
		end
		item.hold, options.hold = hold:gsub("..", function(pair)
			return string.char(tonumber(pair, 16))
		end), nil
	end
	if item.kind == SLOTS then
		if not item.hold and request.op ~= PEEK and name ~= "reset" and name ~= "pause" then
			refuse("a concurrent limit counts work in flight; use reserve, and then settle")
		end
		item.cost = 1
	end
end

local function read_item(text, request)
	local algorithm, rate, rest = match(text, "^ *(%S+) +(%S+) *(.*)")
	if not algorithm then
		refuse('%s must be an algorithm and a rate, such as "leaky-bucket 100/min"', text)
	end
	local options = read_options(rest)
	local item = read_limit(options, algorithm, rate)
	item.mode, item.cost = ENFORCED, take_number(options, "cost", 0, MAX_COUNT) or 1
	item.is_trial = request.op ~= PEEK
	read_item_options(item, options, request)
	refuse_unused(options)
	return item
end

local function read_operation(text)
	local name, rest = match(text, "^ *(%S*) *(.*)")
	local options = read_options(rest)
	local op = (name == "check" or name == "reserve") and CHECK
		or (name == "peek" or name == "usage") and PEEK
		or name == "reset" and RESET
		or (name == "record" or name == "pause") and RECORD
		or (name == "refund" or name == "settle" or name == "renew" or name == "unbook") and REFUND
		or (name == "write-back" or name == "grant") and REFUND
		or refuse(
			"operation %s is unknown; write check, peek, record, refund, reset, reserve, settle, renew, pause, "
				.. "unbook, usage, grant or write-back",
			name
		)
	local request = { nil, name = name, op = op, has_holds = name == "reserve" or name == "settle" or name == "renew" }
	if name == "reserve" or name == "renew" then
		request.ttl = take_number(options, "ttl", 100000, DAY)
			or refuse(format('%s needs ttl in its own argument, as in "%s ttl=60000000"', name, name))
	elseif name == "pause" then
		request.length = take_number(options, "for", 0, DAY) or refuse("pause needs for")
	elseif name == "grant" then
		request.amount, options.amount = tonumber(match(options.amount or "", "^=(%-?%d+)$")), nil
		if not request.amount or request.amount == 0 or math.abs(request.amount) > MAX_COUNT or #ARGV ~= 2 then
			refuse("grant needs one item, and an amount from -1000000000000 to 1000000000000 other than 0")
		end
	end
	if options.wait and (op == CHECK or op == PEEK) then
		request.wait = take_number(options, "wait", 0, MAX_TIME)
	end
	key_shards = take_number(options, "shards", 1, 16384) or key_shards
	read_clock(take_number(options, "now", 1, MAX_TIME) or 0)
	refuse_unused(options)
	return request
end

-- Gives each item the numbers of its keys. A name that comes twice has one number, and so one
-- state.
local function number_keys(request)
	local has_pauses = request.wait or request.length or request.op == RESET
	local count, numbers = 0, {}
	local function next_key()
		count = count + 1
		local name = KEYS[count] or count
		numbers[name] = numbers[name] or count
		return numbers[name]
	end
	for _, item in ipairs(request) do
		item.key = next_key()
		if item.lockout then
			item.offences_key = next_key()
		end
		if has_pauses then
			item.pause_key = next_key()
		end
		if item.hold and item.kind ~= SLOTS then
			item.hold_key = next_key()
		end
		if request.amount then
			item.grant_key = next_key()
		end
		handles[item.key] = item.handle or handles[item.key]
	end
	if request.name == "write-back" then
		request.receipt_key = next_key()
	end
	if count ~= #KEYS then
		refuse(format("these items need %d keys, not %d", count, #KEYS))
	end
end

local function read_request()
	local request = read_operation(ARGV[1] or "")
	if #ARGV < 2 or #ARGV > 65 then
		refuse("a request must have 1 to 64 items")
	end
	if request.wait and #ARGV > 33 then
		refuse("a request that waits may have at most 32 items")
	end
	for number = 1, #ARGV - 1 do
		item_number = number
		request[number] = read_item(ARGV[number + 1], request)
	end
	item_number = nil
	number_keys(request)
	return request
end

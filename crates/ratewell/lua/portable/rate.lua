-- Reads a rate. The bounds are those of limit/builder.rs.
local MAX_COUNT = 1e12

-- Returns the count in thousandths, the period, and whether the period is in months, in which case
-- its length is nominal. For a bad rate it returns nil and a message.
local function read_rate(text)
	local count, amount, unit = match(text, "^(%d+%.?%d?%d?%d?)/(%d*%.?%d?%d?%d?)(%l+)$")
	local is_in_months = unit == "month" or unit == "months" or unit == "year"
	local millis = unit == "min" and 60e3
		or unit == "s" and 1e3
		or unit == "h" and 3600e3
		or unit == "d" and 86400e3
		or unit == "ms" and 1
		or is_in_months and 30 * 86400e3
	amount = amount == "" and 1 or tonumber(amount)
	if not (millis and amount) then
		return nil, "rate %s must be in its shortest spelling, such as 100/min or 1.5/2s"
	end
	local thousandths, period = count * 1000 + 0.5, amount * 1000 + 0.5
	thousandths, period = thousandths - thousandths % 1, (period - period % 1) * millis
	if is_in_months then
		local months = unit == "year" and 12 * amount or amount
		if months % 1 > 0 or months < 1 or months > 12 then
			return nil, "rate %s: the period must be 1 to 12 months"
		end
		period = (months == 12 and 365 or 30 * months) * DAY
	end
	if thousandths > MAX_COUNT * 1000 then
		return nil, "rate %s: the count must be 0 to 1000000000000"
	end
	if period < 1000 or period > 366 * DAY then
		return nil, "rate %s: the period must be 1ms to 366d"
	end
	return thousandths, period, is_in_months
end

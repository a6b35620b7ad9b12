-- How the portable script learns of accounts. A step changes the one that it reports, so the latest
-- has the figures after that step.
local latest_account
local handles = {}

local function report_account(_, account)
	latest_account = account
end

local function handle_of(key)
	return handles[key]
end

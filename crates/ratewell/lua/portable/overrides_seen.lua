-- A caller that keeps a copy of the run-time overrides ends its operation with `seen=`, which names
-- the last record that it has, and gives their log as the last key. If the log has moved on, the
-- call does nothing. So a caller with no process of its own needs no other call to stay up to date.
do
	local operation, seen = match(ARGV[1] or "", "^(.*) seen=(%S*)$")
	if seen and KEYS[1] then
		local number, written_at = match(call("LINDEX", table.remove(KEYS), "-1") or "", "^(%d+) (%d+)")
		if seen ~= (number and number .. "," .. written_at or "") then
			return redis.error_reply("STALE the overrides have changed")
		end
		ARGV[1] = operation -- luacheck: ignore 122
	end
end

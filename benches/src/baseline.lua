-- The usual way to limit in Redis: a token bucket in a hash, and one script call for each decision.
local burst, per_microsecond = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]
local state = redis.call("HMGET", KEYS[1], "tokens", "at")
local tokens = burst
if state[1] then
	tokens = math.min(burst, state[1] + (now - state[2]) * per_microsecond)
end
if tokens < 1 then
	return { 0, 0, math.ceil((1 - tokens) / per_microsecond) }
end
tokens = tokens - 1
redis.call("HSET", KEYS[1], "tokens", tokens, "at", now)
redis.call("PEXPIRE", KEYS[1], math.ceil((burst - tokens) / per_microsecond / 1000))
return { 1, math.floor(tokens), 0 }

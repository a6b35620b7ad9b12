-- Runs the plan that plan.rs wrote. It only admits and writes: Rust works out each answer from the old states.
-- The reply is the time, the old states side by side, and the ledgers' readings.
local function closed(op)
  return function() return op == LOOK and 1 or 0 end
end

local ALGORITHMS = { [0] = closed, bucket, fixed_window, sliding_counter, ledger }
local ENFORCED, ANY_OF = 0, 1
local byte, keys = string.byte, KEYS

-- A shape is a limit, an operation and a cost, which many requests share.
local shapes = {}
for shape = 0, shape_count - 1 do
  local kind, op, a, b, c, d, e, f, g
  kind, op, a, b, c, d, e, f, g, position = unpack_struct('<BBddddddd', plan, position)
  shapes[shape] = ALGORITHMS[kind](op, a, b, c, d, e, f, g)
end

local states, expiries = call('MGET', unpack(keys)), {}
for key = 1, #keys do
  local state = states[key]
  if not state or #state ~= 28 then states[key] = EMPTY end
end
local old_states = #keys == 1 and states[1] or table.concat(states)

local function step(shape, key, times)
  local admitted, state, expires = shapes[shape](states[key], times, keys[key])
  if state then states[key], expiries[key] = state, expires or 0 end
  return admitted > 0
end

local last = #plan
while position <= last do
  local shape, key, times = byte(plan, position, position + 2)
  position = position + 3
  if times > 0 then
    step(shape, key, times)
  else
    -- An all-or-none group, as in group.rs. Each item is its peek's shape, its key, its mode and its charge's shape.
    local first, fits, allowed, any_of = position, {}, true, nil
    position = position + 4 * shape
    for item = first, position - 1, 4 do
      local peek, item_key, mode = byte(plan, item, item + 2)
      fits[item] = step(peek, item_key, 1)
      if mode == ENFORCED then allowed = allowed and fits[item] end
      if mode == ANY_OF then any_of = any_of or fits[item] end
    end
    if allowed and any_of ~= false then
      for item = first, position - 1, 4 do
        local item_key, _, charge = byte(plan, item + 1, item + 3)
        if fits[item] then step(charge, item_key, 1) end
      end
    end
  end
end

for key = 1, #keys do
  local expires = expiries[key]
  if expires then
    local state = states[key]
    if state == EMPTY then
      call('DEL', keys[key])
    elseif state ~= WRITTEN then
      call('PSETEX', keys[key], lifetimes[expires] or lifetime(expires), state)
    end
  end
end
return { now, old_states, readings[1] and table.concat(readings) }

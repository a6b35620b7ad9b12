-- Charges, refunds, reserves and settles what a client could not send at the time. It works once for each
-- receipt, and gives 1 if this was that once.
local receipt = KEYS[request.receipt_key]
if spent_receipt(receipt, 1) then
	return 0
end
for _, item in ipairs(request) do
	if item.kind == SLOTS then
		decide_on_slots(item, REFUND, 1, FREE)
	elseif item.held_until then
		local change = change_of(item, RECORD, item.cost)
		charge_late(apply_step, change, item.cost, item.at, item.at)
		if item.held_until + GRACE > now then
			place_hold(apply_step, item.hold_key, item.held_until - item.at, item.at - now, change)
		end
	elseif item.hold then
		local change = change_of(item, item.actual < item.cost and REFUND or RECORD, math.abs(item.actual - item.cost))
		settle_late(apply_step, item.hold_key, change, item.at)
	else
		local units = item.is_refund and -item.cost or item.cost
		charge_late(apply_step, change_of(item, RECORD, item.cost), units, item.at, item.at)
	end
end
write_receipt(receipt, 1, "")
return 1

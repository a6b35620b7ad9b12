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
		adopt(apply_step, item.hold_key, change_of(item, RECORD, item.cost), item.at, item.held_until, 0)
	elseif item.hold then
		local change = change_of(item, item.actual < item.cost and REFUND or RECORD, math.abs(item.actual - item.cost))
		local found = settle_late(apply_step, item.hold_key, change, item.at)
		leave_note(apply_step, item.hold_key, found and 0 or item.actual)
	else
		local units = item.is_refund and -item.cost or item.cost
		charge_late(apply_step, change_of(item, RECORD, item.cost), units, item.at, item.at)
	end
end
write_receipt(receipt, 1, "")
return 1

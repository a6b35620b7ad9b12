-- A receipt is a key with the number of the last call that ran under it, and perhaps that call's
-- reply. A call with that number or a lower one does nothing, so it cannot take effect twice.
local RECEIPT_LIFETIME = "86400000"

-- Gives the receipt, if it shows that the call with this number must not run.
local function spent_receipt(name, number)
	local receipt = call("MGET", name)[1]
	return receipt and #receipt >= 7 and unpack_struct(">I7", receipt) >= number and receipt
end

local function write_receipt(name, number, reply)
	call("PSETEX", name, RECEIPT_LIFETIME, pack(">I7", number) .. reply)
end

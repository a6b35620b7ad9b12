//! The numbers in stored states, and a quota's account as `lua/account.lua` lays it out.

use crate::algorithm::{Account, MAX_LENGTH, MAX_USED};
use crate::billing::{DEFAULT_KEEP, MAX_KEEP, QuotaWindow};
use crate::calendar::Calendar;
use crate::clock::MAX_TIME;

pub(super) const NUMBER_BYTES: usize = 7;
pub(super) const STATE_BYTES: usize = 4 * NUMBER_BYTES;
const HEAD_BYTES: usize = 9 * NUMBER_BYTES;
const PAST_BYTES: usize = 5 * NUMBER_BYTES;

/// The flags in a state's fourth number start here.
const KEPT_FLAG: u64 = 1 << 51;

pub(super) fn numbers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| {
        let mut number = [0; 8];
        number[1..].copy_from_slice(&bytes[index * NUMBER_BYTES..][..NUMBER_BYTES]);
        u64::from_be_bytes(number)
    })
}

/// Reads the nine numbers, and gives the length of the handle too.
pub(super) fn account_head(bytes: &[u8]) -> Option<(Account, usize)> {
    from_numbers(numbers(bytes.get(..HEAD_BYTES)?))
}

fn from_numbers(numbers: [u64; 9]) -> Option<(Account, usize)> {
    let [
        first_charge,
        used,
        length,
        flags,
        from,
        overage,
        credits_used,
        credits,
        handle_bytes,
    ] = numbers;
    let keep = flags % KEPT_FLAG;
    let is_readable = first_charge <= MAX_TIME
        && length <= MAX_LENGTH
        && overage + credits_used <= used
        && used.max(credits) <= MAX_USED
        && keep <= MAX_KEEP;
    let open = QuotaWindow {
        from,
        to: first_charge + length,
        used,
        overage,
        credits_used,
    };
    let account = Account {
        open,
        first_charge,
        credits,
        keep,
        ..Account::default()
    };
    is_readable.then_some((account, handle_bytes as usize))
}

pub(super) fn past_windows(bytes: &[u8]) -> Vec<QuotaWindow> {
    let read = |[from, to, used, overage, credits_used]: [u64; 5]| {
        let window = QuotaWindow {
            from,
            to,
            used,
            overage,
            credits_used,
        };
        (from.max(to) <= MAX_TIME && overage + credits_used <= used && used <= MAX_USED)
            .then_some(window)
    };
    bytes
        .chunks_exact(PAST_BYTES)
        .map(numbers)
        .filter_map(read)
        .collect()
}

/// Reads a key's whole value. Format 1 has only the open window, whose start `calendar` may know.
pub(crate) fn stored_account(state: &[u8], calendar: Option<&Calendar>) -> Option<Account> {
    if state.len() < HEAD_BYTES {
        let [first_charge, used, length, _] = numbers(state.get(..STATE_BYTES)?);
        let (mut account, _) = from_numbers([
            first_charge,
            used,
            length,
            DEFAULT_KEEP,
            first_charge,
            0,
            0,
            0,
            0,
        ])?;
        let edges = calendar.map(|calendar| calendar.window_at(first_charge));
        if let Some(edges) = edges.filter(|edges| edges.end == account.open.to) {
            account.open.from = edges.start;
        }
        return Some(account);
    }
    let (account, handle_bytes) = account_head(state)?;
    let (handle, past) = state[HEAD_BYTES..].split_at_checked(handle_bytes)?;
    past.len().is_multiple_of(PAST_BYTES).then(|| Account {
        handle: (!handle.is_empty()).then(|| String::from_utf8_lossy(handle).into()),
        past: past_windows(past),
        ..account
    })
}

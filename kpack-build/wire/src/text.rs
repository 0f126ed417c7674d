//! Text as bytes. The methods of `str` have paths that panic.

/// What comes before and after the first `separator` in `text`.
pub fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    for at in 0..text.len() {
        let (before, rest) = text.split_at_checked(at)?;
        if let Some(after) = rest.strip_prefix(separator) {
            return Some((before, after));
        }
    }
    None
}

/// All of `text` up to and with its last `separator`, which may be nothing, and the rest.
pub fn split_after_last(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let end = match text.iter().rposition(|&byte| byte == separator) {
        Some(at) => at + 1,
        None => 0,
    };
    text.split_at_checked(end).unwrap_or_default()
}

/// Takes what comes before the first `separator`, or else all, from `text`. The separator goes too.
pub fn take_until<'a>(text: &mut &'a [u8], separator: u8) -> &'a [u8] {
    let end = text.iter().take_while(|&&byte| byte != separator).count();
    let taken = text.get(..end).unwrap_or_default();
    *text = text.get(end + 1..).unwrap_or_default();
    taken
}

/// The rest of the first line of `text` that begins with `start`. Lines end in `separator`.
pub fn line_after<'a>(mut text: &'a [u8], separator: u8, start: &[u8]) -> Option<&'a [u8]> {
    while !text.is_empty() {
        if let Some(rest) = take_until(&mut text, separator).strip_prefix(start) {
            return Some(rest);
        }
    }
    None
}

/// The number that `digits` spell in `radix`.
pub fn number(digits: &[u8], radix: u8) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    let mut number: u64 = 0;
    for &digit in digits {
        let value = match digit {
            b'0'..=b'9' => digit - b'0',
            b'a'..=b'f' => digit - b'a' + 10,
            _ => return None,
        };
        if value >= radix {
            return None;
        }
        number = number
            .checked_mul(radix.into())?
            .checked_add(value.into())?;
    }
    Some(number)
}

/// The decimal digits of `number`, which are written to the end of `buffer`.
pub fn decimal(mut number: u32, buffer: &mut [u8; 10]) -> &[u8] {
    let mut start = buffer.len();
    for digit in buffer.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
        start -= 1;
        if number == 0 {
            break;
        }
    }
    buffer.get(start..).unwrap_or_default()
}

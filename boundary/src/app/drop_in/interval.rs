//! Parses durations as GNU timeout reads them: a C floating-point number, and perhaps one of `s`,
//! `m`, `h` and `d`.

use std::time::Duration;

use boundary_supervisor::policy::MAX_DURATION;

use crate::spec::values::Limit;

const UNITS: [(&str, f64); 5] = [
    ("", 1.0),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3_600.0),
    ("d", 86_400.0),
];

/// Parses a duration. Zero means no limit, and any other number gives a limit of at least a
/// nanosecond and at most [`MAX_DURATION`].
pub(super) fn parse(text: &str) -> Result<Limit, &'static str> {
    let seconds = match seconds(text.trim_ascii_start()) {
        Some(seconds) if seconds >= 0.0 => seconds,
        _ => return Err("write a duration like 30, 1.5, 2m, 1h or 1d"),
    };
    if seconds == 0.0 {
        return Ok(Limit(None));
    }
    let duration = Duration::try_from_secs_f64(seconds).unwrap_or(MAX_DURATION);
    Ok(Limit(Some(
        duration.clamp(Duration::from_nanos(1), MAX_DURATION),
    )))
}

fn seconds(text: &str) -> Option<f64> {
    // The empty unit is tried first, because the `d` of `0x1d` is a digit.
    for (unit, unit_seconds) in UNITS {
        if let Some(digits) = text.strip_suffix(unit)
            && let Some(count) = number(digits)
        {
            return Some(count * unit_seconds);
        }
    }
    None
}

fn number(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix('+').unwrap_or(text).to_ascii_lowercase();
    match unsigned.strip_prefix("0x") {
        Some(digits) => hexadecimal(digits),
        None => text.parse().ok(),
    }
}

/// Parses a hexadecimal float without its `0x`, such as `1.8p3`, which is 12.
fn hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p').unwrap_or((text, "0"));
    let (whole_digits, fraction_digits) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole_digits.is_empty() && fraction_digits.is_empty() {
        return None;
    }
    let mut whole = 0.0;
    for digit in whole_digits.chars() {
        whole = whole * 16.0 + f64::from(digit.to_digit(16)?);
    }
    let mut fraction = 0.0;
    for digit in fraction_digits.chars().rev() {
        fraction = (fraction + f64::from(digit.to_digit(16)?)) / 16.0;
    }
    Some((whole + fraction) * 2_f64.powi(exponent.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_in_c() {
        let cases = [
            ("30", 30.0),
            ("1.", 1.0),
            (".5m", 30.0),
            (" +1e1s", 10.0),
            ("2h", 7200.0),
            ("1d", 86_400.0),
            ("0x1d", 29.0),
            ("0X1.8p3", 12.0),
            ("0x.8m", 30.0),
        ];
        for (text, seconds) in cases {
            assert_eq!(
                parse(text),
                Ok(Limit(Some(Duration::from_secs_f64(seconds)))),
                "{text}"
            );
        }
    }

    #[test]
    fn only_zero_is_no_limit() {
        for text in ["0", "0.0d", "-0", "0x0"] {
            assert_eq!(parse(text), Ok(Limit(None)), "{text}");
        }
        assert_eq!(parse("1e-30"), Ok(Limit(Some(Duration::from_nanos(1)))));
        assert_eq!(
            [parse("inf"), parse("1e30d")],
            [Ok(Limit(Some(MAX_DURATION))); 2]
        );
    }
}

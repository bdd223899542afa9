//! Durations as GNU timeout reads them: a C floating-point number, and perhaps one of `s`, `m`, `h` and `d`.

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

/// Zero is no limit. Any other number is one, of at least a nanosecond and at most [`MAX_DURATION`].
pub fn parse(text: &str) -> Result<Limit, &'static str> {
    let text = text.trim_ascii_start();
    // No unit is tried first, because the `d` of `0x1d` is a digit.
    let seconds = UNITS
        .iter()
        .find_map(|(unit, seconds)| Some(number(text.strip_suffix(unit)?)? * seconds));
    let seconds = seconds
        .filter(|&seconds| seconds >= 0.0)
        .ok_or("write a duration like 30, 1.5, 2m, 1h or 1d")?;
    let duration = Duration::try_from_secs_f64(seconds).unwrap_or(MAX_DURATION);
    Ok(Limit((seconds > 0.0).then(|| {
        duration.clamp(Duration::from_nanos(1), MAX_DURATION)
    })))
}

fn number(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix('+').unwrap_or(text).to_ascii_lowercase();
    unsigned
        .strip_prefix("0x")
        .map_or_else(|| text.parse().ok(), hexadecimal)
}

/// Like `1.8p3`, which is 12.
fn hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digit = |digit: char| digit.to_digit(16).map(f64::from);
    let value = whole
        .chars()
        .try_fold(0.0, |sum, next| Some(sum * 16.0 + digit(next)?))?
        + fraction
            .chars()
            .try_rfold(0.0, |sum, next| Some((sum + digit(next)?) / 16.0))?;
    (whole.len() + fraction.len() > 0).then_some(value * 2_f64.powi(exponent.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_in_c() {
        let decimal = [
            ("30", 30.0),
            ("1.", 1.0),
            (".5m", 30.0),
            (" +1e1s", 10.0),
            ("2h", 7200.0),
            ("1d", 86_400.0),
        ];
        for (text, seconds) in
            decimal
                .into_iter()
                .chain([("0x1d", 29.0), ("0X1.8p3", 12.0), ("0x.8m", 30.0)])
        {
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

//! Parses durations and sizes as people write them.

use std::time::Duration;

use boundary_supervisor::policy::MAX_DURATION;

const SECOND: u128 = 1_000_000_000;
/// The units and their nanoseconds, from the largest down. A duration must use them in this order.
const TIME_UNITS: [(&str, u128); 5] = [
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", SECOND / 1000),
];
const SIZE_PREFIXES: [&str; 5] = ["", "k", "m", "g", "t"];
const MAX_SIZE: u64 = 1 << 50;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadValue {
    #[error("not a duration; write it like 30, 1.5, 500ms, 2m or 1h30m")]
    NotDuration,
    #[error("too long; the limit is 36500d")]
    TooLong,
    #[error("must be more than zero; write `none` for no limit")]
    ZeroLimit,
    #[error("must be more than zero")]
    Zero,
    #[error("not a size; write it like 4096, 512M or 1.5GiB")]
    NotSize,
    #[error("too large; the limit is 1024T")]
    TooLarge,
}

/// A duration that may be switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limit(pub(crate) Option<Duration>);

/// Parses a number of seconds, or numbers with units, such as `1h30m`.
pub(crate) fn duration(text: &str) -> Result<Duration, BadValue> {
    // Each search consumes this iterator, so a unit can neither repeat nor follow a smaller one.
    let mut units = TIME_UNITS.iter();
    let mut total_nanos = 0_u128;
    let mut rest = text;
    loop {
        let (number, tail) = split_number(rest);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = if number == text { "s" } else { unit };
        let Some(&(_, unit_nanos)) = units.find(|(name, _)| *name == unit) else {
            return Err(BadValue::NotDuration);
        };
        let nanos = scale(number, unit_nanos).ok_or(BadValue::NotDuration)?;
        total_nanos = total_nanos.saturating_add(nanos);
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    match u64::try_from(total_nanos).map(Duration::from_nanos) {
        Ok(total) if total <= MAX_DURATION => Ok(total),
        _ => Err(BadValue::TooLong),
    }
}

pub(crate) fn positive_duration(text: &str) -> Result<Duration, BadValue> {
    match duration(text)? {
        Duration::ZERO => Err(BadValue::Zero),
        duration => Ok(duration),
    }
}

/// Parses a duration or `none`. Zero is refused, because a budget that has run out must not come to
/// mean "for ever".
pub(crate) fn limit(text: &str) -> Result<Limit, BadValue> {
    if text == "none" {
        return Ok(Limit(None));
    }
    match duration(text)? {
        Duration::ZERO => Err(BadValue::ZeroLimit),
        duration => Ok(Limit(Some(duration))),
    }
}

/// Parses a size in bytes. Every unit is a power of 1024, however it is spelled.
pub(crate) fn size(text: &str) -> Result<u64, BadValue> {
    let (number, unit) = split_number(text);
    let unit = unit.to_ascii_lowercase();
    let matches_unit = |prefix: &str| match unit.strip_prefix(prefix) {
        Some("" | "b") => true,
        Some("ib") => !prefix.is_empty(),
        _ => false,
    };
    let Some(power) = SIZE_PREFIXES.into_iter().position(matches_unit) else {
        return Err(BadValue::NotSize);
    };
    let bytes = scale(number, 1 << (10 * power)).ok_or(BadValue::NotSize)?;
    match u64::try_from(bytes) {
        Ok(0) => Err(BadValue::Zero),
        Ok(bytes) if bytes <= MAX_SIZE => Ok(bytes),
        _ => Err(BadValue::TooLarge),
    }
}

fn is_numeric(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

/// Splits the text after its leading digits and points.
fn split_number(text: &str) -> (&str, &str) {
    let end = text.find(|character| !is_numeric(character));
    text.split_at(end.unwrap_or(text.len()))
}

/// Multiplies a decimal number by `unit`, exactly but for rounding down. The result saturates
/// rather than overflows.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0_u128, |sum, byte| {
        sum.saturating_mul(10).saturating_add(digit(byte))
    });
    let fraction = fraction
        .bytes()
        .rev()
        .fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_are_read_exactly() {
        let cases = [
            ("30", 30_000),
            ("1.5", 1500),
            ("500ms", 500),
            ("0.3s", 300),
            (".5m", 30_000),
            ("0", 0),
        ];
        for (text, millis) in cases.into_iter().chain([
            ("1h30m", 5_400_000),
            ("1d", 86_400_000),
            ("1m1s1ms", 61_001),
        ]) {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_duration() {
        for text in [
            "", "nan", "inf", "-1", "+1", "1e3", "s", ".", "1..2", "1,5", "1h30", "1s1s", "1s1m",
            "5 s", "5S",
        ] {
            assert_eq!(duration(text), Err(BadValue::NotDuration), "{text}");
        }
        assert_eq!(duration("36501d"), Err(BadValue::TooLong));
        assert_eq!(duration(&"9".repeat(100)), Err(BadValue::TooLong));
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        for (text, bytes) in [
            ("100", 100),
            ("1kb", 1024),
            ("512M", 512 << 20),
            ("512MiB", 512 << 20),
            ("1.5g", 3 << 29),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in [
            "", "M", "-1", "1 M", "1iB", "1X", "1M1", "0", "0.1", "1025T",
        ] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_limit_is_never_zero() {
        for text in ["0", "0s", "0.0000000001"] {
            assert_eq!(limit(text), Err(BadValue::ZeroLimit), "{text}");
        }
        assert_eq!(limit("none"), Ok(Limit(None)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn parts_add_up(hours in 0..1000_u64, seconds in 0..1000_u64, millis in 0..1000_u64) {
            let wanted = Duration::from_millis((hours * 3600 + seconds) * 1000 + millis);
            prop_assert_eq!(duration(&format!("{hours}h{seconds}.{millis:03}s")), Ok(wanted));
        }

        #[test]
        fn no_text_gets_past_the_limit(text in "[0-9.dhms\u{e9}-]{0,50}") {
            prop_assert!(duration(&text).ok().is_none_or(|duration| duration <= MAX_DURATION));
        }
    }
}

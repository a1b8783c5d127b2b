//! Parsers for the values of flags.

use std::time::Duration;

/// Protobuf's `Duration` holds no more than ten thousand years.
const LONGEST: Duration = Duration::from_secs(315_576_000_000);

/// A duration such as `90s` or `1h 30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let usable = parsed.filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    usable.ok_or_else(|| "expected a positive duration, such as 90s, 10m or 2h".to_owned())
}

pub fn label(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE".to_owned()),
    }
}

/// A count from 1. On the wire, zero would stand for the default.
pub fn count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_positive_and_in_seconds_unless_it_has_a_unit() {
        assert_eq!(duration("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(duration("1h 30m"), Ok(Duration::from_secs(5400)));
        for wrong in ["0", "0s", "-1", "NaN", "inf", "1e15", "soon", ""] {
            assert!(duration(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_label_is_split_at_its_first_equals_sign() {
        assert_eq!(label("query=a=b"), Ok(("query".to_owned(), "a=b".to_owned())));
        assert!(label("team").is_err() && label("=x").is_err());
    }
}

//! Times and durations as people read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use threadle_client::pb;

fn system_time(time: pb::Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(time.seconds.try_into().unwrap_or(0))
}

/// `just now`, `5m ago`, `3d ago`. Empty if there is no time.
pub fn ago(time: Option<pb::Timestamp>) -> String {
    let Some(time) = time else { return String::new() };
    match system_time(time).elapsed().unwrap_or_default().as_secs() {
        0..5 => "just now".to_owned(),
        seconds @ 5..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// The time in UTC. Empty if there is no time.
pub fn utc(time: Option<pb::Timestamp>) -> String {
    time.map(|time| humantime::format_rfc3339_seconds(system_time(time)).to_string())
        .unwrap_or_default()
}

/// The time in UTC, and how long ago that was.
pub fn dated(time: Option<pb::Timestamp>) -> String {
    time.map(|_| format!("{} ({})", utc(time), ago(time))).unwrap_or_default()
}

/// `12ms`, `3.4s`, `2m 5s`.
pub fn took(duration: Option<pb::Duration>) -> String {
    let duration: Duration = duration.and_then(|it| it.try_into().ok()).unwrap_or_default();
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

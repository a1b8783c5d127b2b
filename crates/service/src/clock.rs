//! The wall clock, in the unit that records use.

use std::time::{SystemTime, UNIX_EPOCH};

use threadle_record::Millis;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}

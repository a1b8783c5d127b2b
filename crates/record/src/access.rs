//! Stored tokens, and the record of which token made a change.

use crate::canonical::Blob;
use crate::chat::Rights;
use crate::thread::Request;
use crate::{Millis, canonical};

canonical! {
    pub struct Token {
        pub rights: Rights,
        /// The BLAKE3 hash of the bearer.
        pub hash: Blob,
        /// The hash before the last rotation, and when it stops working.
        pub former: Option<(Blob, Millis)>,
        pub created_by: String,
        pub created_at: Millis,
        pub expires_at: Option<Millis>,
        pub rotated_at: Option<Millis>,
        pub revoked_at: Option<Millis>,
        /// The latest calls that gave it a secret, for their retries.
        pub requests: Vec<Request>,
    }
}

canonical! {
    pub struct Change {
        pub at: Millis,
        pub token: String,
        pub by_tool: bool,
        pub method: String,
        pub subjects: Vec<String>,
    }
}

impl Token {
    pub const REF_PREFIX: &str = "token/";
    const BEARER_PREFIX: &str = "thr_";
    pub const MAX_NAME_BYTES: usize = 63;

    pub fn ref_name(name: &str) -> String {
        format!("{}{name}", Self::REF_PREFIX)
    }

    pub fn is_name(text: &str) -> bool {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
        (1..=Self::MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
    }

    /// A bearer holds its token's name, so that one read finds the token.
    pub fn bearer(name: &str, secret: &str) -> String {
        format!("{}{name}_{secret}", Self::BEARER_PREFIX)
    }

    pub fn name_in(bearer: &str) -> Option<&str> {
        let (name, _) = bearer.strip_prefix(Self::BEARER_PREFIX)?.split_once('_')?;
        Self::is_name(name).then_some(name)
    }

    pub fn hash_of(bearer: &str) -> Blob {
        Blob(blake3::hash(bearer.as_bytes()).as_bytes().to_vec())
    }

    pub fn has_expired(&self, now: Millis) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn is_active(&self, now: Millis) -> bool {
        self.revoked_at.is_none() && !self.has_expired(now)
    }

    pub fn admits(&self, hash: &Blob, now: Millis) -> bool {
        let is_former = |(former, end): &(Blob, Millis)| former == hash && now < *end;
        self.is_active(now) && (self.hash == *hash || self.former.as_ref().is_some_and(is_former))
    }
}

impl Change {
    pub const REF_PREFIX: &str = "change/";

    /// What the names of the changes of one moment start with. Later moments sort first.
    pub fn names_at(nanoseconds: u64) -> String {
        format!("{}{:016x}", Self::REF_PREFIX, u64::MAX - nanoseconds)
    }

    pub fn label(subject: &str) -> String {
        format!("change:{}", subject.to_lowercase())
    }
}

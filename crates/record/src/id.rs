//! Ids and their text form: Crockford's base 32, written in upper case and read in either.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::LazyLock;

use data_encoding::{Encoding, Specification};

use crate::canonical::{Canonical, DecodeError, Decoder, Encoder};

const ALPHABET: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.push_str(ALPHABET);
    specification.encoding().expect("the alphabet has 32 distinct symbols")
});

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id")]
pub struct IdError(String);

impl IdError {
    fn new(text: &str) -> Self {
        Self(text.chars().take(80).collect())
    }
}

macro_rules! id {
    ($(#[$meta:meta])* $name:ident, $bytes:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            pub const BYTES: usize = $bytes;
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut buffer = [0; ($bytes * 8_usize).div_ceil(5)];
                formatter.pad(BASE32.encode_mut_str(&self.0, &mut buffer))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }

        impl FromStr for $name {
            type Err = IdError;

            fn from_str(text: &str) -> Result<Self, IdError> {
                let bytes = BASE32.decode(text.trim().to_ascii_uppercase().as_bytes()).ok();
                bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or_else(|| IdError::new(text))
            }
        }
    };
}

fn derive<const BYTES: usize>(context: &str, parts: &[&[u8]]) -> [u8; BYTES] {
    let context = [context.as_bytes()];
    let parts = context.iter().chain(parts);
    // BLAKE3 hashes chunks side by side only when it is given them in one piece.
    let mut whole = Vec::with_capacity(parts.clone().map(|part| 8 + part.len()).sum());
    for part in parts {
        whole.extend((part.len() as u64).to_le_bytes());
        whole.extend_from_slice(part);
    }
    *blake3::hash(&whole).as_bytes().first_chunk().expect("an id is no longer than a hash")
}

/// An id that is a hash of what it stands for, and that links to nothing.
macro_rules! derived_id {
    ($(#[$meta:meta])* $name:ident, $context:literal) => {
        id!($(#[$meta])* $name, 15);

        impl $name {
            /// The same parts always give the same id, and different parts a different one.
            pub fn derive(parts: &[&[u8]]) -> Self {
                Self(derive($context, parts))
            }
        }

        impl Canonical for $name {
            fn put(&self, out: &mut Encoder) {
                out.fixed(&self.0);
            }

            fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                input.fixed().map(Self)
            }
        }
    };
}

id!(
    /// The BLAKE3 hash of an object's canonical encoding. A step's id is one.
    ObjectId, 32
);
derived_id!(ThreadId, "thread");
derived_id!(SessionId, "session");
derived_id!(TurnId, "turn");
derived_id!(QuestionId, "question");
derived_id!(BtwId, "btw");
derived_id!(PlanId, "plan");

impl TurnId {
    /// How the refs of the turns that are stored for a thread, or any other scope, are named.
    pub fn ref_prefix(scope: &str) -> String {
        format!("turn/{scope}/")
    }

    /// How the refs that hold those turns' checkpoints are named.
    pub fn work_prefix(scope: &str) -> String {
        format!("work/{scope}/")
    }

    /// How the refs that hold a message's or a question's place in line are named.
    pub fn ticket_prefix(scope: &str) -> String {
        format!("ticket/{scope}/")
    }
}

impl ObjectId {
    pub fn of(record: &[u8]) -> Self {
        Self(*blake3::hash(record).as_bytes())
    }

    /// The first eight bytes as a number, by which stores index objects.
    pub fn key(&self) -> u64 {
        u64::from_be_bytes(*self.0.first_chunk().expect("a hash is longer than its key"))
    }
}

/// The start of an id, as a person typed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdPrefix(String);

impl IdPrefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The range that holds the [`ObjectId::key`] of every id with this prefix.
    pub fn keys(&self) -> RangeInclusive<u64> {
        const SYMBOLS: usize = 13;
        let bound = |fill: u128| {
            let digits = self.0.chars().filter_map(|symbol| ALPHABET.find(symbol));
            let digits = digits.map(|digit| digit as u128).chain(std::iter::repeat(fill));
            // Thirteen symbols hold 65 bits, one more than a key.
            (digits.take(SYMBOLS).fold(0, |bits, digit| bits << 5 | digit) >> 1) as u64
        };
        bound(0)..=bound(31)
    }

    pub fn matches(&self, id: &impl fmt::Display) -> bool {
        id.to_string().starts_with(&self.0)
    }
}

impl FromStr for IdPrefix {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let prefix = text.trim().to_ascii_uppercase();
        let fits = (1..=BASE32.encode_len(ObjectId::BYTES)).contains(&prefix.len());
        if fits && prefix.chars().all(|symbol| ALPHABET.contains(symbol)) {
            Ok(Self(prefix))
        } else {
            Err(IdError::new(text))
        }
    }
}

impl fmt::Display for IdPrefix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

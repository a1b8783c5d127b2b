//! The canonical encoding: one value has one encoding, and it opens with the objects it links to.
//!
//! A reader therefore finds a record's links without knowing its type, and a hash that a record
//! names several times is stored once.

use crate::ObjectId;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the record is damaged: {0}")]
    Damaged(&'static str),
    #[error("the record was written by a newer version of Threadle")]
    Newer,
}

/// A value with a canonical encoding. Implement it with [`canonical!`](crate::canonical!).
pub trait Canonical: Sized {
    fn put(&self, out: &mut Encoder);
    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError>;
}

pub fn encode(value: &impl Canonical) -> Vec<u8> {
    let mut encoder = Encoder { links: Vec::new(), bytes: Vec::with_capacity(512) };
    value.put(&mut encoder);
    let size = 10 + encoder.links.len() * ObjectId::BYTES + encoder.bytes.len();
    let mut record = Encoder { links: Vec::new(), bytes: Vec::with_capacity(size) };
    record.number(encoder.links.len() as u64);
    record.bytes.extend(encoder.links.iter().flat_map(|link| link.0));
    record.bytes.extend_from_slice(&encoder.bytes);
    record.bytes
}

pub fn decode<T: Canonical>(record: &[u8]) -> Result<T, DecodeError> {
    let mut decoder = Decoder::open(record)?;
    let value = T::take(&mut decoder)?;
    if decoder.rest.is_empty() {
        Ok(value)
    } else {
        Err(DecodeError::Damaged("it has extra bytes"))
    }
}

/// The objects that a record of any type links to.
pub fn links(record: &[u8]) -> Result<impl Iterator<Item = ObjectId>, DecodeError> {
    Ok(Decoder::open(record)?.links.iter().copied().map(ObjectId))
}

/// Splits a record into its link table, which does not compress, and the rest.
pub fn split(record: &[u8]) -> Result<(&[u8], &[u8]), DecodeError> {
    Ok(record.split_at(record.len() - Decoder::open(record)?.rest.len()))
}

pub struct Encoder {
    links: Vec<ObjectId>,
    bytes: Vec<u8>,
}

impl Encoder {
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub(crate) fn fixed(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }
}

pub struct Decoder<'a> {
    links: &'a [[u8; ObjectId::BYTES]],
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    fn open(record: &'a [u8]) -> Result<Self, DecodeError> {
        let mut decoder = Self { links: &[], rest: record };
        let count = decoder.length()?;
        decoder.links = decoder.slice(count.saturating_mul(ObjectId::BYTES))?.as_chunks().0;
        Ok(decoder)
    }

    pub fn number(&mut self) -> Result<u64, DecodeError> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.fixed()?;
            let bits = u64::from(byte & 0x7f);
            if (byte == 0 && shift > 0) || bits << shift >> shift != bits {
                break;
            }
            number |= bits << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(DecodeError::Damaged("a number is too long"))
    }

    /// A count of things that follow. Each takes a byte at least, which bounds what we allocate.
    fn length(&mut self) -> Result<usize, DecodeError> {
        let length = usize::try_from(self.number()?).ok();
        length.filter(|&length| length <= self.rest.len()).ok_or(CUT_SHORT)
    }

    fn slice(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }

    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        self.slice(N)?.try_into().map_err(|_| CUT_SHORT)
    }

    /// The next of a struct's `remaining` fields, or the default if an older writer had no more.
    pub fn field<T: Canonical + Default>(&mut self, remaining: &mut u64) -> Result<T, DecodeError> {
        if *remaining == 0 {
            return Ok(T::default());
        }
        *remaining -= 1;
        T::take(self)
    }
}

const CUT_SHORT: DecodeError = DecodeError::Damaged("it is cut short");

impl Canonical for u64 {
    fn put(&self, out: &mut Encoder) {
        out.number(*self);
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.number()
    }
}

impl Canonical for u32 {
    fn put(&self, out: &mut Encoder) {
        out.number((*self).into());
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.number()?.try_into().map_err(|_| DecodeError::Damaged("a number is too large"))
    }
}

impl Canonical for bool {
    fn put(&self, out: &mut Encoder) {
        out.number((*self).into());
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        match input.number()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(DecodeError::Damaged("a flag is neither 0 nor 1")),
        }
    }
}

impl Canonical for String {
    fn put(&self, out: &mut Encoder) {
        out.number(self.len() as u64);
        out.fixed(self.as_bytes());
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let length = input.length()?;
        let text = str::from_utf8(input.slice(length)?);
        text.map(str::to_owned).map_err(|_| DecodeError::Damaged("a text is not UTF-8"))
    }
}

/// Bytes in some other encoding. They link to nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blob(pub Vec<u8>);

impl Canonical for Blob {
    fn put(&self, out: &mut Encoder) {
        out.number(self.0.len() as u64);
        out.fixed(&self.0);
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let length = input.length()?;
        Ok(Self(input.slice(length)?.to_vec()))
    }
}

impl Canonical for ObjectId {
    fn put(&self, out: &mut Encoder) {
        let index = out.links.iter().position(|link| link == self).unwrap_or_else(|| {
            out.links.push(*self);
            out.links.len() - 1
        });
        out.number(index as u64);
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let index = usize::try_from(input.number()?).ok();
        let link = index.and_then(|index| input.links.get(index));
        link.copied().map(Self).ok_or(DecodeError::Damaged("a link is not in its table"))
    }
}

impl<T: Canonical> Canonical for Option<T> {
    fn put(&self, out: &mut Encoder) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        bool::take(input)?.then(|| T::take(input)).transpose()
    }
}

impl<T: Canonical> Canonical for Vec<T> {
    fn put(&self, out: &mut Encoder) {
        out.number(self.len() as u64);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        (0..input.length()?).map(|_| T::take(input)).collect()
    }
}

impl<T: Canonical> Canonical for Box<T> {
    fn put(&self, out: &mut Encoder) {
        T::put(self, out);
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        T::take(input).map(Box::new)
    }
}

impl<A: Canonical, B: Canonical> Canonical for (A, B) {
    fn put(&self, out: &mut Encoder) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

/// Declares a struct or an enum together with its canonical encoding.
///
/// A struct is its number of fields and then each field. An enum is the tag after `=`, and then
/// the variant's value if it has one.
#[macro_export]
macro_rules! canonical {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        $vis struct $name { $($(#[$field_meta])* $field_vis $field: $type,)* }

        impl $crate::canonical::Canonical for $name {
            fn put(&self, out: &mut $crate::canonical::Encoder) {
                out.number([$(stringify!($field)),*].len() as u64);
                $($crate::canonical::Canonical::put(&self.$field, out);)*
            }

            fn take(
                input: &mut $crate::canonical::Decoder<'_>,
            ) -> ::std::result::Result<Self, $crate::canonical::DecodeError> {
                let mut remaining = input.number()?;
                let value = Self { $($field: input.field(&mut remaining)?,)* };
                if remaining == 0 { Ok(value) } else { Err($crate::canonical::DecodeError::Newer) }
            }
        }
    };
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $(($type:ty))? = $tag:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        $vis enum $name { $($(#[$variant_meta])* $variant $(($type))?,)* }

        impl $crate::canonical::Canonical for $name {
            fn put(&self, out: &mut $crate::canonical::Encoder) {
                match self {
                    $(Self::$variant $(($crate::canonical!(@bind value $type)))? => {
                        out.number($tag);
                        $(<$type as $crate::canonical::Canonical>::put(value, out);)?
                    })*
                }
            }

            fn take(
                input: &mut $crate::canonical::Decoder<'_>,
            ) -> ::std::result::Result<Self, $crate::canonical::DecodeError> {
                match input.number()? {
                    $($tag => Ok(Self::$variant $((
                        <$type as $crate::canonical::Canonical>::take(input)?
                    ))?),)*
                    _ => Err($crate::canonical::DecodeError::Newer),
                }
            }
        }
    };
    (@bind $value:ident $type:ty) => { $value };
}

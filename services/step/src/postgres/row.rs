//! Converts between our values and PostgreSQL's.

use std::error::Error;

use bytes::{BufMut, BytesMut};
use threadle_record::ObjectId;
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::StoreError;
use crate::store::Result;

pub type Field<'a> = Box<dyn ToSql + Send + Sync + 'a>;

/// A value of a composite type: its fields, in order.
#[derive(Debug)]
pub struct Composite<'a, const N: usize>(pub [Field<'a>; N]);

impl<const N: usize> ToSql for Composite<'_, N> {
    /// The number of fields, and then each one's type, length and bytes. Null has the length -1.
    fn to_sql(
        &self,
        of: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn Error + Sync + Send>> {
        let Kind::Composite(fields) = of.kind() else { return Err("not a composite type".into()) };
        out.put_i32(N.try_into()?);
        for (field, value) in fields.iter().zip(&self.0) {
            out.put_u32(field.type_().oid());
            out.put_i32(-1);
            let start = out.len();
            if let IsNull::No = value.to_sql_checked(field.type_(), out)? {
                let length = i32::try_from(out.len() - start)?;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(of: &Type) -> bool {
        matches!(of.kind(), Kind::Composite(fields) if fields.len() == N)
    }

    to_sql_checked!();
}

pub fn bytes(texts: &[String]) -> Vec<&[u8]> {
    texts.iter().map(String::as_bytes).collect()
}

pub fn hashes(ids: &[ObjectId]) -> Vec<&[u8]> {
    ids.iter().map(|id| &id.0[..]).collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn object_id(bytes: &[u8]) -> Result<ObjectId> {
    let hash = bytes.try_into().map(ObjectId);
    hash.map_err(|_| StoreError::Damaged("an object's id is not a hash".into()))
}

pub fn number(row: &Row, column: usize) -> Result<u64> {
    Ok(row.try_get(column).map(i64::cast_unsigned)?)
}

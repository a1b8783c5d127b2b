//! Checks the database's own structure, then every hash and every link, in bounded memory.

use std::fmt::Display;

use rusqlite::Connection;
use threadle_proto::pb;
use threadle_record::{Object, ObjectId, canonical};

use super::{logs, objects};
use crate::StoreError;
use crate::store::Result;

const MAX_FAULTS: usize = 100;

struct Check<'a> {
    db: &'a Connection,
    report: pb::VerifyStoreResponse,
}

pub fn verify(db: &Connection) -> Result<pb::VerifyStoreResponse> {
    let mut check = Check { db, report: pb::VerifyStoreResponse::default() };
    for part in [Check::structure, Check::objects, Check::refs, Check::entries] {
        let result = part(&mut check);
        check.note("the database", result)?;
    }
    Ok(pb::VerifyStoreResponse { ok: check.report.faults.is_empty(), ..check.report })
}

impl Check<'_> {
    /// Damage goes in the report. Any other error ends the check.
    fn note(&mut self, subject: impl Display, result: Result<()>) -> Result<()> {
        let Err(StoreError::Damaged(fault)) = result else { return result };
        if self.report.faults.len() < MAX_FAULTS {
            self.report.faults.push(format!("{subject}: {fault}"));
        }
        Ok(())
    }

    fn structure(&mut self) -> Result<()> {
        let mut query = self.db.prepare("PRAGMA integrity_check")?;
        for line in query.query_map([], |row| row.get::<_, String>(0))? {
            let line = line?;
            if line != "ok" {
                self.note("the database", Err(StoreError::Damaged(line)))?;
            }
        }
        Ok(())
    }

    fn objects(&mut self) -> Result<()> {
        let mut query = self.db.prepare("SELECT key, rest_of_hash, data, is_step FROM objects")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            self.report.objects += 1;
            let Ok(id) = objects::id_of(row) else {
                self.note("an object", Err(StoreError::Damaged("its id is not a hash".into())))?;
                continue;
            };
            let checked = self.object(id, bytes(row, 2), row.get(3).ok());
            self.note(format_args!("object {id}"), checked)?;
        }
        Ok(())
    }

    fn object(&self, id: ObjectId, data: &[u8], is_step: Option<bool>) -> Result<()> {
        let record = objects::unpack(data)?;
        if ObjectId::of(&record) != id {
            return Err(StoreError::Damaged("its content does not match its hash".into()));
        }
        canonical::decode::<Object>(&record)?;
        if is_step != Some(Object::is_step(&record)) {
            return Err(StoreError::Damaged("it is indexed as another kind of object".into()));
        }
        self.links(&record)
    }

    fn refs(&mut self) -> Result<()> {
        self.report.refs = self.linkers("SELECT name, value FROM refs")?;
        Ok(())
    }

    fn entries(&mut self) -> Result<()> {
        self.report.log_entries = self.linkers(&format!(
            "SELECT 'entry ' || number || ' of ' || coalesce(name, 'a missing ref'), entries.value
             FROM entries LEFT JOIN refs ON refs.id = ref WHERE ref <> {} AND log <> {}",
            logs::DELETED,
            pb::Log::Drafts as i32,
        ))?;
        Ok(())
    }

    /// Checks the links of each record that the query names and selects, and counts them.
    fn linkers(&mut self, query: &str) -> Result<u64> {
        let mut query = self.db.prepare(query)?;
        let (mut rows, mut count) = (query.query([])?, 0);
        while let Some(row) = rows.next()? {
            count += 1;
            self.note(String::from_utf8_lossy(bytes(row, 0)), self.links(bytes(row, 1)))?;
        }
        Ok(count)
    }

    fn links(&self, record: &[u8]) -> Result<()> {
        for link in canonical::links(record)? {
            if !objects::exists(self.db, link)? {
                return Err(StoreError::Damaged(format!("it links to {link}, which is missing")));
            }
        }
        Ok(())
    }
}

/// A column of another type reads as empty, which is no valid record.
fn bytes<'a>(row: &'a rusqlite::Row<'_>, column: usize) -> &'a [u8] {
    row.get_ref_unwrap(column).as_bytes().unwrap_or_default()
}

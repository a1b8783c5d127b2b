//! One round, in SQL.

use std::collections::HashMap;

use rusqlite::{Result, params};

use super::seen::Seen;
use super::writes::Writes;
use crate::store::{
    Append, Appended, Change, Destination, EntryId, Lease, Left, Outcome, READ_BYTES, Round,
    Settlement, Take, Taken, Terms,
};

pub fn apply(writes: &mut Writes<'_>, round: &Round) -> Result<Outcome> {
    let terms = round.terms;
    round.settlements.iter().try_for_each(|settlement| settle(writes, settlement, terms))?;
    let mut taking = Taking { takes: HashMap::new(), bytes: 0 };
    for asked in &round.takes {
        let taken = take(writes, asked, terms, &mut taking.bytes)?;
        taking.takes.insert(&asked.mailbox, (asked.count, taken));
    }
    let appended = append(writes, &round.appends, terms, &mut taking)?;
    let taken = round
        .takes
        .iter()
        .map(|it| taking.takes.remove(&*it.mailbox).unwrap_or_default().1)
        .collect();
    let replies =
        round.lookups.iter().map(|key| writes.reply(key, terms)).collect::<Result<_>>()?;
    if round.sweep > 0 {
        sweep(writes, terms, round.sweep)?;
    }
    Ok(Outcome { appended, taken, replies })
}

/// What each take asked for and has. New entries top it up, and so are written only once.
struct Taking<'a> {
    takes: HashMap<&'a str, (usize, Taken)>,
    bytes: usize,
}

impl Taking<'_> {
    /// Returns whether the entry was taken.
    fn offer(&mut self, mailbox: &str, id: i64, body: &[u8]) -> bool {
        let Some((count, taken)) = self.takes.get_mut(mailbox) else { return false };
        if taken.left != Left::Nothing {
            return false;
        }
        if taken.entries.len() == *count || self.bytes >= READ_BYTES {
            taken.left = Left::New;
            return false;
        }
        self.bytes += body.len();
        taken.entries.push((Lease { entry: EntryId::of_row(id), turn: 1 }, body.to_vec()));
        true
    }
}

fn append(
    writes: &mut Writes<'_>,
    appends: &[Append],
    terms: Terms,
    taking: &mut Taking<'_>,
) -> Result<Vec<Appended>> {
    if appends.is_empty() {
        return Ok(Vec::new());
    }
    let mut seen = Seen::new(writes.db, terms)?;
    let mut insert = writes.db.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?;
    let append = |Append { id, body, to }: &Append| {
        let mut full = Vec::new();
        let names = match to {
            Destination::Reply(key) if writes.keep_reply(key, body, terms)? => &[][..],
            Destination::Mailboxes(names) if seen.add(id)? => names,
            _ => return Ok(Appended::Duplicate),
        };
        for name in names {
            let (entry, row) = (writes.next_id(), writes.mailbox(name)?);
            if row.depth >= terms.capacity.into() {
                full.push(name.to_string());
                continue;
            }
            row.depth += 1;
            let (mut turn, mut due) = (0, 0);
            if taking.offer(name, entry, body) {
                (row.taken, turn, due) = (entry, 1, (terms.now + terms.lease) as i64);
            }
            insert.execute(params![entry, name, turn, due, body])?;
        }
        if !full.is_empty() && full.len() == names.len() {
            seen.forget(id)?;
        }
        Ok(Appended::Stored { full })
    };
    appends.iter().map(append).collect()
}

fn settle(writes: &mut Writes<'_>, settlement: &Settlement, terms: Terms) -> Result<()> {
    let (mut removed, mut buried) = (0, 0);
    for run in settlement.removed.chunk_by(|one, next| one.row() + 1 == next.row()) {
        let range = [run[0].row(), run[run.len() - 1].row()];
        removed += writes.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", range)?;
    }
    for (lease, change) in &settlement.changes {
        let entry = lease.entry.row();
        match change {
            Change::Hold { turn, delay } => {
                let sql = "UPDATE entries SET turn = ?, due = ? WHERE id = ? AND turn = ?";
                writes
                    .execute(sql, params![turn, (terms.now + delay) as i64, entry, lease.turn])?;
            }
            Change::Bury { attempts, reason } => {
                let sql = "INSERT INTO dead SELECT ?, mailbox, ?, ?, ?, body FROM entries WHERE id = ? AND turn = ?";
                let id = writes.next_id();
                if writes.execute(
                    sql,
                    params![id, attempts, reason, terms.now as i64, entry, lease.turn],
                )? > 0
                {
                    buried += writes.execute("DELETE FROM entries WHERE id = ?", [entry])?;
                }
            }
        }
    }
    let row = writes.mailbox(&settlement.mailbox)?;
    row.depth -= removed + buried;
    row.dead += buried;
    Ok(())
}

fn take(writes: &mut Writes<'_>, take: &Take, terms: Terms, bytes: &mut usize) -> Result<Taken> {
    let (db, mailbox) = (writes.db, writes.mailbox(&take.mailbox)?);
    let mut taken = Taken::default();
    if mailbox.depth == 0 {
        return Ok(taken);
    }
    let (now, after) = (terms.now as i64, if take.due_too { 0 } else { mailbox.taken });
    let sql =
        "SELECT id, turn, body FROM entries WHERE mailbox = ? AND id > ? AND due <= ? ORDER BY id";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query(params![take.mailbox, after, now])?;
    while let Some(row) = rows.next()? {
        if taken.entries.len() == take.count || *bytes >= READ_BYTES {
            let is_new = row.get::<_, i64>(0)? > mailbox.taken;
            taken.left = if is_new { Left::New } else { Left::DueAndNew };
            break;
        }
        let (id, turn, body): (i64, u32, Vec<u8>) = (row.get(0)?, row.get(1)?, row.get(2)?);
        *bytes += body.len();
        taken.entries.push((Lease { entry: EntryId::of_row(id), turn: turn + 1 }, body));
    }
    drop(rows);
    if let Some((last, _)) = taken.entries.last() {
        mailbox.taken = mailbox.taken.max(last.entry.row());
        let sql = "UPDATE entries SET turn = turn + 1, due = ?
                   WHERE mailbox = ? AND id > ? AND id <= ? AND due <= ?";
        writes.execute(
            sql,
            params![now + terms.lease as i64, take.mailbox, after, last.entry.row(), now],
        )?;
    }
    Ok(taken)
}

fn sweep(writes: &Writes<'_>, terms: Terms, rows: usize) -> Result<()> {
    Seen::new(writes.db, terms)?.sweep(rows)?;
    // Replies expire in the order of their ids.
    let sql = "DELETE FROM replies WHERE id IN
               (SELECT id FROM (SELECT id, expires FROM replies ORDER BY id LIMIT ?) WHERE expires <= ?)";
    writes.execute(sql, [rows as i64, terms.now as i64]).map(drop)
}

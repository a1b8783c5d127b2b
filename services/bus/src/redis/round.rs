//! The arguments and the result of `round.lua`. A list is written as its length and its items.

use redis::{ScriptInvocation, Value};

use super::{entry_id, unexpected};
use crate::store::{
    Appended, Change, Destination, Lease, Left, Outcome, READ_BYTES, Result, Round, Taken,
};

/// Lua can pass only a few thousand values to one command.
const CHUNK: usize = 1024;

pub fn write(round: &Round, call: &mut ScriptInvocation<'_>) {
    let terms = round.terms;
    call.arg((terms.now, terms.lease, terms.window, terms.capacity)).arg(terms.generations());
    call.arg((READ_BYTES, round.sweep > 0));

    let runs = round.appends.chunk_by(|one, next| one.to == next.to);
    let runs: Vec<_> = runs.flat_map(|run| run.chunks(CHUNK)).collect();
    call.arg(runs.len());
    for run in runs {
        match &run[0].to {
            Destination::Reply(key) => call.arg("reply").arg(key),
            Destination::Mailboxes(names) => names
                .iter()
                .fold(call.arg(("mailboxes", names.len())), |call, name| call.arg(&**name)),
        };
        call.arg(run.len());
        run.iter().fold(&mut *call, |call, append| call.arg(&append.id.as_bytes()[..]));
        run.iter().fold(&mut *call, |call, append| call.arg(&append.body));
    }

    call.arg(round.settlements.len());
    for settlement in &round.settlements {
        call.arg((&*settlement.mailbox, settlement.removed.len().div_ceil(CHUNK)));
        for chunk in settlement.removed.chunks(CHUNK) {
            chunk.iter().fold(call.arg(chunk.len()), |call, id| call.arg(id.to_string()));
        }
        call.arg(settlement.changes.len());
        for (lease, change) in &settlement.changes {
            call.arg((lease.entry.to_string(), lease.turn));
            match change {
                Change::Hold { turn, delay } => {
                    call.arg(("hold", turn, terms.lease.saturating_sub(*delay)))
                }
                Change::Bury { attempts, reason } => call.arg(("bury", attempts, reason)),
            };
        }
    }

    call.arg(round.takes.len());
    for take in &round.takes {
        call.arg((&*take.mailbox, take.count, take.due_too));
    }
    call.arg(round.lookups.len()).arg(&round.lookups);
}

/// The appends that were not stored everywhere, what each take got, the replies, and how many
/// pending entries had vanished.
pub type Reply = (Vec<(usize, String)>, Vec<Value>, Vec<Option<Vec<u8>>>, u64);

pub fn read(round: &Round, (refusals, taken, replies, vanished): Reply) -> Result<Outcome> {
    if vanished > 0 {
        tracing::warn!(
            "{vanished} unacknowledged messages were deleted from Redis by something else"
        );
    }
    let mut appended = vec![Appended::Stored { full: Vec::new() }; round.appends.len()];
    for (index, mailbox) in refusals {
        match appended.get_mut(index).ok_or_else(unexpected)? {
            Appended::Stored { full } if !mailbox.is_empty() => full.push(mailbox),
            appended => *appended = Appended::Duplicate,
        }
    }
    let taken = taken.into_iter().map(|taken| read_taken(taken).ok_or_else(unexpected));
    Ok(Outcome { appended, taken: taken.collect::<Result<_>>()?, replies })
}

/// What may be left, and then each entry's id, turn and body.
fn read_taken(taken: Value) -> Option<Taken> {
    let mut values = taken.into_sequence().ok()?.into_iter();
    let left = match values.next()? {
        Value::Int(0) => Left::Nothing,
        Value::Int(1) => Left::New,
        _ => Left::DueAndNew,
    };
    let mut entries = Vec::with_capacity(values.len() / 3);
    while let Some(id) = values.next() {
        let (Value::BulkString(id), Value::Int(turn), Value::BulkString(body)) =
            (id, values.next()?, values.next()?)
        else {
            return None;
        };
        entries.push((Lease { entry: entry_id(&id).ok()?, turn: turn.try_into().ok()? }, body));
    }
    Some(Taken { entries, left })
}

//! A project's memory: one ref, with a bounded list of short texts.

use threadle_proto::{Problem, pb, timestamp};
use threadle_record::thread::Request;
use threadle_record::{IdPrefix, Millis, TurnId, canonical};
use threadle_service::{Commit, now, problems};
use tonic::Code;

use super::checked_project;
use crate::{Threads, receipt};

const ENTRIES: usize = 100;
const ENTRY_CHARS: usize = 500;

canonical! {
    struct Entry {
        id: String,
        text: String,
        at: Millis,
    }
}

impl From<Entry> for pb::Memory {
    fn from(Entry { id, text, at }: Entry) -> Self {
        Self { id, text, created_at: Some(timestamp(at)) }
    }
}

fn ref_name(project: &str) -> Result<String, Problem> {
    Ok(format!("memory/{}", checked_project(project)?.to_lowercase()))
}

impl Threads {
    pub(super) async fn memories(&self, project: &str) -> Result<Vec<pb::Memory>, Problem> {
        let (entries, _) = self.read_or_default::<Vec<Entry>>(&ref_name(project)?).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    pub(super) async fn add_memory(
        &self,
        request: &Request,
        asked: pb::AddMemoryRequest,
    ) -> Result<pb::Memory, Problem> {
        let text = asked.text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() || text.chars().nth(ENTRY_CHARS).is_some() {
            return Err(problems::invalid(format_args!(
                "a memory has 1 to {ENTRY_CHARS} characters"
            )));
        }
        // With no root, a path keeps only its name: memory is shared between devices.
        let text = threadle_status::scrubbed(text, "", ENTRY_CHARS);
        if text.is_empty() {
            return Err(problems::invalid("a memory cannot hold only code or a diff"));
        }
        let add = |entries: &mut Vec<Entry>| {
            if let Some(same) = entries.iter().find(|entry| entry.text == text) {
                return Ok(same.clone());
            }
            if entries.len() >= ENTRIES {
                let message = format!("the project's memory is at its limit of {ENTRIES} entries");
                return Err(Problem::new(Code::ResourceExhausted, "MEMORY_FULL", message)
                    .hint("delete some with `threadle supervise memory delete ID`"));
            }
            let id = TurnId::derive(&[b"memory", request.id.as_bytes()]).to_string();
            Ok(entries.push_mut(Entry { id, text: text.clone(), at: now() }).clone())
        };
        self.change_memory(request, &asked.project, add).await
    }

    pub(super) async fn delete_memory(
        &self,
        request: &Request,
        asked: pb::DeleteMemoryRequest,
    ) -> Result<pb::Memory, Problem> {
        let (id, prefix) = (&asked.memory_id, asked.memory_id.parse::<IdPrefix>().ok());
        let delete = |entries: &mut Vec<Entry>| {
            let is_meant =
                |entry: &mut Entry| prefix.as_ref().is_some_and(|it| it.matches(&entry.id));
            let mut meant = entries.extract_if(.., is_meant);
            match (meant.next(), meant.next()) {
                (Some(entry), None) => Ok(entry),
                (Some(_), Some(_)) => {
                    let message = format!("more than one memory starts with {id}");
                    Err(Problem::new(Code::InvalidArgument, "ID_AMBIGUOUS", message))
                }
                (None, _) => {
                    let message = format!("the project has no memory {id:.80}");
                    Err(Problem::new(Code::NotFound, "MEMORY_NOT_FOUND", message)
                        .hint("list them with `threadle supervise memory list`"))
                }
            }
        };
        self.change_memory(request, &asked.project, delete).await
    }

    /// Returns the entry that `change` did, or the one that it did for the same request before.
    async fn change_memory(
        &self,
        request: &Request,
        project: &str,
        change: impl Fn(&mut Vec<Entry>) -> Result<Entry, Problem>,
    ) -> Result<pb::Memory, Problem> {
        let name = ref_name(project)?;
        loop {
            // The receipt is read second: it is written by the commit that changes the entries.
            let (mut entries, version) = self.read_or_default(&name).await?;
            if let Some(Ok([id, text, at])) =
                receipt::recall(&self.ledger, request).await?.map(<[String; 3]>::try_from)
            {
                return Ok(Entry { id, text, at: at.parse().map_err(problems::damaged)? }.into());
            }
            let (entry, mut commit) = (change(&mut entries)?, Commit::default());
            commit.write(&name, version, &entries);
            let result = vec![entry.id.clone(), entry.text.clone(), entry.at.to_string()];
            receipt::remember(&mut commit, request, result);
            if problems::unless_conflict(self.ledger.commit(commit).await)?.is_some() {
                return Ok(entry.into());
            }
        }
    }
}

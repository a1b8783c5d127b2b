//! A supervisor's reminders, which are held back while a turn has the screen.

use futures::TryStreamExt;
use serde_json::json;
use threadle_client::pb::{self, session_event::Kind};
use threadle_client::{Client, Problem, SessionEvents};

use crate::output::{self, Output};

pub struct Reminders {
    client: Client,
    out: Output,
    session_id: String,
    events: SessionEvents,
    cursor: u64,
    unshown: Vec<pb::Reminder>,
}

impl Reminders {
    /// Those that come after the session's latest event.
    pub fn after(client: &Client, out: Output, session: &pb::Session) -> Self {
        let (session_id, cursor) = (session.id.clone(), session.cursor);
        let events = client
            .watch_session(pb::WatchSessionRequest { session_id: session_id.clone(), cursor });
        Self { client: client.clone(), out, session_id, events, cursor, unshown: Vec::new() }
    }

    /// Returns once there is one more to show. Cancel safe.
    pub async fn arrival(&mut self) -> Result<(), Problem> {
        let count = self.unshown.len();
        while self.unshown.len() == count {
            if !self.read().await? {
                return std::future::pending().await;
            }
        }
        Ok(())
    }

    /// Shows all that the session has by now.
    pub async fn catch_up(&mut self) -> Result<(), Problem> {
        let latest = self.client.session(&self.session_id).await?.cursor;
        while self.cursor < latest && self.read().await? {}
        self.show();
        Ok(())
    }

    pub fn show(&mut self) {
        for reminder in self.unshown.drain(..) {
            if self.out.is_json() {
                output::eprint(&json!({ "reminder": reminder }).to_string());
            }
            self.out.status(&format!("• {}", reminder.text));
            reminder.card.inspect(|card| self.out.status(&card.text));
        }
    }

    /// Reads one event. `false` if the session is closed, and has no more.
    async fn read(&mut self) -> Result<bool, Problem> {
        let Some(event) = self.events.try_next().await? else { return Ok(false) };
        self.cursor = event.cursor;
        if let Some(Kind::Reminder(reminder)) = event.kind {
            self.unshown.push(reminder);
        }
        Ok(true)
    }
}

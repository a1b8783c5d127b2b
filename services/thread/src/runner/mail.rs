//! Reads the thread's inbox: orders, questions to humans, and what people say on the side.
//!
//! The inbox cursor is committed with the events and notes that the mail led to, so each entry
//! counts once.

use threadle_proto::pb::activity::Kind as Activity;
use threadle_proto::{Problem, pb};
use threadle_record::human::{A_HUMAN, Exchange, Question, QuestionState};
use threadle_record::thread::{Event, Mail, Wait};
use threadle_service::ledger::decode;
use threadle_service::wire;

use super::Runner;
use crate::chores::Chore;
use crate::notify;
use crate::rules::Order;
use crate::stored::Change;

/// What has been read and not yet acted on.
#[derive(Default)]
pub struct Post {
    /// Events to commit.
    pub news: Change,
    /// Notes and btw questions, for the turn that is running.
    pub for_turn: Vec<pb::RunTurnRequest>,
    /// For those who watch that turn.
    pub to_show: Vec<Activity>,
}

impl Post {
    /// Only a question is committed during a turn. A commit changes the claim, and a turn that has
    /// made no checkpoint yet would have to start again.
    pub fn is_urgent(&self) -> bool {
        self.news.events.iter().any(|event| matches!(event, Event::Question(_)))
    }
}

impl Runner {
    pub(super) async fn read_inbox(&mut self) -> Result<(), Problem> {
        loop {
            let (name, cursor) = (&self.stored.name, self.stored.thread.inbox_cursor);
            let entries = self.threads.patient.read_log(name, pb::Log::Inbox, cursor).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            self.stored.thread.inbox_cursor = last.number;
            for entry in &entries {
                let ours = &self.current().request.id;
                match decode(&entry.value)? {
                    Mail::Pause(run) if run == *ours => self.current_mut().pausing = true,
                    Mail::Stop(run) if run == *ours => {
                        self.order = self.order.max(Some(Order::Stop))
                    }
                    Mail::Cancel(run) if run == *ours => self.order = Some(Order::Cancel),
                    Mail::Question(question) => self.hear_question(question),
                    Mail::Btw(btw) => {
                        self.post.for_turn.push(pb::RunTurnRequest { btw, ..Default::default() })
                    }
                    Mail::Told(exchange) => self.hear_exchange(exchange),
                    Mail::Wake | Mail::Pause(_) | Mail::Stop(_) | Mail::Cancel(_) => {}
                }
            }
        }
    }

    pub(super) async fn save_news(&mut self) -> Result<(), Problem> {
        let news = std::mem::take(&mut self.post.news);
        self.save(news).await
    }

    fn hear_question(&mut self, question: Box<Question>) {
        let is_open = question.state == QuestionState::Open;
        if is_open {
            self.stored.thread.has_asked = true;
            let notification = notify::needs_human(&self.stored.thread, &question);
            self.post.news.chores.push(Chore::Notify(notification));
        }
        self.post.news.events.push(Event::Question(question));
        // Any answer lets the turn go on. If it has other questions open, it parks again.
        if is_open != self.current().waits_for_human() {
            let wait = is_open.then(|| Wait { waiting_for: A_HUMAN.to_owned(), ..Wait::default() });
            self.stored.set_wait(&mut self.post.news, wait);
        }
    }

    fn hear_exchange(&mut self, exchange: Box<Exchange>) {
        if let Some(note) = exchange.note() {
            let request =
                pb::RunTurnRequest { note: Some(wire::note(&note)), ..Default::default() };
            self.post.for_turn.push(request);
            self.stored.thread.notes.push(note);
        }
        self.post.to_show.push(Activity::Btw(wire::exchange((*exchange).clone())));
        self.post.news.events.push(Event::Btw(exchange));
    }
}

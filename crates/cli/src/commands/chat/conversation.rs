//! The loop of a chat: it shows one turn at a time, and takes lines and signals meanwhile.
//!
//! A terminal is always listened to. A pipe's next line is read only when the agent is waiting
//! for a message or an answer, so a script behaves the same however fast the agent is.

use std::collections::VecDeque;

use console::Term;
use futures::future::OptionFuture;
use threadle_client::pb::{self, session_event::Kind};
use threadle_client::{Client, Problem};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tonic::Code;

use super::Reminders;
use super::input::{HELP, Input, Line};
use super::turn::Turn;
use crate::commands::btw;
use crate::exit::{self, Exit};
use crate::keyboard::Typed;
use crate::output::{self, Output};
use crate::questions::{self, Questions};

const PROMPT: &str = "> ";

pub struct Conversation<'a> {
    pub questions: Questions,
    pub reminders: Option<&'a mut Reminders>,
    client: &'a Client,
    out: Output,
    session_id: String,
    input: Input,
    /// Messages that wait for the turn to end.
    queue: VecDeque<String>,
    turn: Option<Turn>,
    /// Set once the chat is to end with its last turn.
    leaving: Option<Exit>,
}

#[allow(clippy::large_enum_variant, reason = "only one exists at a time")]
enum Happening {
    Event(anyhow::Result<pb::SessionEvent>),
    Input,
    Reminder,
    Interrupt,
    Terminate,
}

impl<'a> Conversation<'a> {
    /// With an `only` message, it ends after that turn.
    pub fn new(
        client: &'a Client,
        out: Output,
        session_id: String,
        input: Input,
        only: Option<String>,
    ) -> Self {
        let questions = Questions::new(out, !matches!(input, Input::Closed));
        let (leaving, queue) = (only.as_ref().map(|_| Exit::Done), only.into_iter().collect());
        Self {
            questions,
            reminders: None,
            client,
            out,
            session_id,
            input,
            queue,
            turn: None,
            leaving,
        }
    }

    pub async fn run(mut self) -> anyhow::Result<Exit> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        loop {
            if self.turn.is_none() {
                self.reminders.iter_mut().for_each(|reminders| reminders.show());
                match (self.queue.pop_front(), self.leaving) {
                    (Some(text), _) => {
                        self.turn =
                            Some(Turn::start(self.client, self.out, &self.session_id, text));
                    }
                    (None, Some(exit)) => return Ok(exit),
                    (None, None) => {}
                }
            }
            let outcome = match self.wait(&mut interrupt, &mut terminate).await? {
                Happening::Event(event) => self.show(event, &mut interrupt).await,
                Happening::Reminder => Ok(()),
                Happening::Input => self.read(&mut interrupt).await,
                Happening::Interrupt if self.is_interactive() => self.cancel(&mut interrupt).await,
                Happening::Interrupt | Happening::Terminate => {
                    self.leaving = Some(Exit::Interrupted);
                    self.cancel(&mut interrupt).await
                }
            };
            match outcome {
                // A person can try again, and a script must not go on as if all were well.
                Err(error) if self.is_interactive() && error.is::<Problem>() => {
                    exit::report(self.out, &error);
                }
                outcome => outcome?,
            }
        }
    }

    fn is_interactive(&self) -> bool {
        self.input.is_terminal() && self.leaving.is_none()
    }

    fn prompt(&self) -> &'static str {
        if self.questions.is_waiting() { questions::PROMPT } else { PROMPT }
    }

    async fn wait(
        &mut self,
        interrupt: &mut Signal,
        terminate: &mut Signal,
    ) -> anyhow::Result<Happening> {
        let is_our_move = self.turn.is_none() || self.questions.is_waiting();
        let is_listening = is_our_move || self.is_interactive();
        let is_prompting = is_our_move && self.input.is_terminal();
        if is_prompting {
            self.pause()?;
            output::write(self.prompt())?;
        }
        let event = OptionFuture::from(self.turn.as_mut().map(Turn::next));
        let reminder = OptionFuture::from(self.reminders.as_mut().map(|it| it.arrival()));
        let happening = tokio::select! {
            biased;
            _ = interrupt.recv() => Happening::Interrupt,
            _ = terminate.recv() => Happening::Terminate,
            ready = self.input.ready(), if is_listening => ready.map(|()| Happening::Input)?,
            Some(event) = event => Happening::Event(event),
            Some(arrived) = reminder => arrived.map(|()| Happening::Reminder)?,
        };
        if is_prompting {
            Term::stdout().clear_line()?;
        }
        Ok(happening)
    }

    fn pause(&mut self) -> anyhow::Result<()> {
        self.turn.as_mut().map_or(Ok(()), |turn| turn.draft.pause())
    }

    async fn show(
        &mut self,
        event: anyhow::Result<pb::SessionEvent>,
        interrupt: &mut Signal,
    ) -> anyhow::Result<()> {
        let Some(mut turn) = self.turn.take() else { return Ok(()) };
        match event?.kind {
            Some(Kind::Reply(reply)) => return self.finish(turn, &reply),
            Some(Kind::Prompt(_)) => {
                turn.has_begun = true;
                if std::mem::take(&mut turn.is_cancelled) {
                    self.turn = Some(turn);
                    return self.cancel(interrupt).await;
                }
            }
            Some(Kind::Activity(pb::Activity { kind: Some(kind) })) => turn.draft.act(&kind)?,
            Some(Kind::Question(question)) => {
                turn.draft.pause()?;
                self.questions.update(&question);
                turn.draft.wait("");
            }
            _ => {}
        }
        self.turn = Some(turn);
        Ok(())
    }

    fn finish(&mut self, mut turn: Turn, reply: &pb::ChatReply) -> anyhow::Result<()> {
        self.questions.clear();
        if !reply.error.is_empty() {
            let again =
                format!("the message is kept in session {}", output::text::short(&self.session_id));
            return Err(Problem::new(Code::Aborted, "TURN_FAILED", &reply.error)
                .hint(again)
                .into());
        }
        if reply.interrupted {
            turn.draft.pause()?;
            self.out.status("Interrupted.");
            self.leaving = self.leaving.map(|_| Exit::Interrupted);
        } else {
            turn.draft.complete(&reply.answer)?;
        }
        if self.out.is_json() {
            self.out.json_line(reply)?;
        }
        if self.is_interactive() { output::write("\n") } else { Ok(()) }
    }

    async fn read(&mut self, interrupt: &mut Signal) -> anyhow::Result<()> {
        self.pause()?;
        let prompt = self.prompt();
        let line = match self.input.take(prompt).await? {
            Typed::Line(line) => line,
            Typed::Abandoned => String::new(),
            Typed::End => "/exit".to_owned(),
        };
        match Line::parse(&line) {
            Line::Blank => {}
            Line::Help => output::eprint(HELP),
            Line::Exit => self.leave(),
            Line::Btw(kind, text) => {
                let (session_id, text, kind) = (self.session_id.clone(), text.into(), kind.into());
                let request =
                    pb::BtwSessionRequest { session_id, text, kind, ..Default::default() };
                tokio::select! {
                    shown = btw::show(self.out, self.client.btw_session(request)) => shown?,
                    _ = interrupt.recv(), if self.input.is_terminal() => {}
                }
                if self.input.is_terminal() {
                    output::write("\n")?;
                }
            }
            Line::Text(text) if self.questions.is_waiting() => {
                self.questions.answer(self.client, text).await;
            }
            Line::Text(text) => {
                self.queue.push_back(text.to_owned());
                if self.turn.is_some() {
                    self.out.status("That waits for this turn to end; /btw would not.");
                }
            }
        }
        if let Some(turn) = &mut self.turn {
            turn.draft.wait("");
        }
        Ok(())
    }

    fn leave(&mut self) {
        self.input = Input::Closed;
        self.leaving.get_or_insert(Exit::Done);
        self.questions.hand_over();
        if self.turn.is_some() {
            self.out.status("Leaving when this turn ends; Ctrl-C cancels it.");
        }
    }

    /// Cancels our turn and drops the messages behind it. Asked twice, it stops waiting for that.
    async fn cancel(&mut self, interrupt: &mut Signal) -> anyhow::Result<()> {
        self.queue.clear();
        let Some(mut turn) = self.turn.take() else {
            if self.is_interactive() {
                self.out.hint("Ctrl-D or /exit leaves the chat");
            }
            return Ok(());
        };
        if turn.is_cancelled {
            return Ok(());
        }
        turn.is_cancelled = true;
        let has_begun = turn.has_begun;
        self.turn = Some(turn);
        if has_begun {
            tokio::select! {
                cancelled = self.client.cancel_turn(&self.session_id) => drop(cancelled?),
                _ = interrupt.recv() => self.turn = None,
            }
        }
        Ok(())
    }
}

//! One prompt on an agent's open session, from sending it until the agent ends its turn.

use std::collections::VecDeque;
use std::time::Duration;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    CancelNotification, PromptRequest, PromptResponse, RequestPermissionRequest, StopReason,
};
use agent_client_protocol::{BoxFuture, Error, UntypedMessage};
use serde_json::{Value, json};
use threadle_record::{Message, ToolCall, Usage};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use crate::process::Incoming;
use crate::recorder::Recorder;
use crate::{AcpError, Agent, Form, Permission, Shown};

const METHOD: &str = "session/prompt";
const REFUSED: &str = "That call was refused. Go on without it, and give your reply.";

pub enum Event {
    Shown(Shown),
    /// The agent waits until it is answered.
    Permission(Permission),
    Form(Form),
    /// The last event.
    Ended(Ending),
}

pub struct Ending {
    pub stop: Result<Stop, AcpError>,
    /// What it said after its last call.
    pub reply: Message,
    pub usage: Usage,
    /// Where a fork can end so as to hold just this much of the session.
    pub cursor: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    /// It reached a limit on its tokens or on its requests.
    CutOff,
    Refusal,
    Cancelled,
}

/// Dropping it early tells the agent to cancel.
pub struct Prompt<'a> {
    agent: &'a mut Agent,
    session: String,
    incoming: UnboundedReceiver<Incoming>,
    /// Absent once the turn is over.
    response: Option<BoxFuture<'static, Result<Value, AcpError>>>,
    recorder: Recorder,
    ready: VecDeque<Event>,
    cursor: Option<String>,
    heard: Instant,
    /// It has asked for permission, and has not been told to cancel since.
    may_be_refused: bool,
    usage: Usage,
}

impl Agent {
    /// Sends a prompt to the open session, which there must be.
    pub fn prompt(&mut self, text: &str) -> Prompt<'_> {
        let session = self.session.clone().expect("a session is opened before it is prompted");
        let incoming = self.process.listen();
        let response = self.process.request(METHOD, prompt_request(&session, text));
        Prompt {
            agent: self,
            session,
            incoming,
            response: Some(Box::pin(response)),
            recorder: Recorder::default(),
            ready: VecDeque::new(),
            cursor: None,
            heard: Instant::now(),
            may_be_refused: false,
            usage: Usage::default(),
        }
    }
}

fn prompt_request(session: &str, text: &str) -> Value {
    // Agents take a leading slash for a command of their own, such as one that clears the session.
    let lead = if text.trim_start().starts_with('/') { "Message: " } else { "" };
    json!(PromptRequest::new(session.to_owned(), vec![format!("{lead}{text}").into()]))
}

impl Prompt<'_> {
    /// It is cancel safe, and must not be called after [`Event::Ended`].
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.ready.pop_front() {
                self.heard = Instant::now();
                return event;
            }
            let response = self.response.as_mut().expect("nothing follows the ending");
            let after = self.agent.launch.config.silence_timeout;
            let silence = tokio::time::sleep(after.saturating_sub(self.heard.elapsed()));
            tokio::select! {
                biased;
                Some(incoming) = self.incoming.recv() => self.receive(incoming),
                response = response => self.end(response),
                // A tool may be silent for as long as the turn may take.
                () = silence, if !self.recorder.is_calling() => {
                    self.end(Err(AcpError::Hung { what: "it sent nothing".to_owned(), after }));
                }
            }
        }
    }

    /// The messages that were finished since the last call.
    pub fn take_messages(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.recorder.messages)
    }

    /// The calls that are running.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        self.recorder.open_calls().collect()
    }

    /// The longest that the agent can be kept waiting for an answer.
    pub fn patience(&self) -> Duration {
        self.agent.launch.profile().patience
    }

    /// Starts the clock for a hang again, after the agent was kept waiting.
    pub fn forgive_silence(&mut self) {
        self.heard = Instant::now();
    }

    /// Asks the agent to end its turn, which [`Event::Ended`] then reports.
    pub fn cancel(&mut self) {
        self.may_be_refused = false;
        let cancel = CancelNotification::new(self.session.clone());
        // If the process is gone, the ending says so.
        let _ = self.agent.process.connection.send_notification(cancel);
    }

    /// Slips a message into the turn. False if the agent cannot take one, or the turn is over.
    pub fn steer(&self, text: &str) -> impl Future<Output = bool> + use<> {
        let mut request = prompt_request(&self.session, text);
        request["_meta"] = json!({ "steering": { "idleBehavior": "promptRequired" } });
        let can_steer = self.agent.capabilities().steering;
        let sent = can_steer.then(|| self.agent.process.request("_session/steering", request));
        async {
            let Some(sent) = sent else { return false };
            sent.await.is_ok_and(|response| response["outcome"] == "injected")
        }
    }

    fn receive(&mut self, incoming: Incoming) {
        self.heard = Instant::now();
        let asked = match incoming {
            Incoming::Notification(message) => {
                self.notified(message);
                None
            }
            Incoming::Request(message, responder) => self.requested(message, responder),
        };
        self.ready.extend(self.recorder.shown.drain(..).map(Event::Shown).chain(asked));
    }

    fn notified(&mut self, mut message: UntypedMessage) {
        if message.method != "session/update" || message.params["sessionId"] != *self.session {
            return;
        }
        let update = message.params["update"].take();
        if update["sessionUpdate"] == "cursor_update" {
            let can_fork = update["capabilities"]["fork"].is_object();
            self.cursor = update["cursorId"].as_str().filter(|_| can_fork).map(str::to_owned);
        } else if let Ok(update) = serde_json::from_value(update) {
            self.recorder.update(update);
            // A cursor that more output follows is not at the end of the turn.
            if self.recorder.shown.iter().any(|shown| !matches!(shown, Shown::Progress(_))) {
                self.cursor = None;
            }
        }
    }

    fn requested(&mut self, message: UntypedMessage, responder: Responder) -> Option<Event> {
        let refusal = match message.method.as_str() {
            "session/request_permission" => match serde_json::from_value(message.params) {
                Ok(RequestPermissionRequest { tool_call, options, .. }) => {
                    self.may_be_refused = true;
                    let action = self.recorder.permission(tool_call);
                    return Some(Event::Permission(Permission { action, options, responder }));
                }
                Err(_) => Error::invalid_params(),
            },
            "elicitation/create" if message.params["requestedSchema"].is_object() => {
                return Some(Event::Form(Form::new(&message.params, responder)));
            }
            _ => Error::method_not_found(),
        };
        let _ = responder.respond_with_error(refusal);
        None
    }

    fn end(&mut self, response: Result<Value, AcpError>) {
        // The response may overtake the last updates on their way here.
        while let Ok(incoming) = self.incoming.try_recv() {
            self.receive(incoming);
        }
        self.response = None;
        let response = response.and_then(|response| {
            let invalid = |error| AcpError::Refused(format!("it ended its turn wrongly: {error}"));
            serde_json::from_value::<PromptResponse>(response).map_err(invalid)
        });
        let usage = response.as_ref().ok().and_then(|response| self.usage(response));
        let mut stop = response.map(|response| match response.stop_reason {
            StopReason::MaxTokens | StopReason::MaxTurnRequests => Stop::CutOff,
            StopReason::Refusal => Stop::Refusal,
            StopReason::Cancelled => Stop::Cancelled,
            _ => Stop::Done,
        });
        self.usage += usage.unwrap_or_default();
        // Codex ends its turn when it is refused, and waits to be told what to do instead.
        if std::mem::take(&mut self.may_be_refused) && matches!(stop, Ok(Stop::Cancelled)) {
            let request = prompt_request(&self.session, REFUSED);
            self.response = Some(Box::pin(self.agent.process.request(METHOD, request)));
            return;
        }
        let is_done = matches!(stop, Ok(Stop::Done));
        let mut reply = self.recorder.finish(!is_done);
        let profile = self.agent.launch.profile();
        if is_done && profile.fails_in_text && usage.is_none() {
            stop = Err(AcpError::from_text(METHOD, &reply.text(), profile.login));
            reply.parts.clear();
        }
        let cursor = self.cursor.take().filter(|_| is_done && !reply.parts.is_empty());
        let ending = Ending { stop, reply, usage: self.usage, cursor };
        self.ready.extend(self.recorder.shown.drain(..).map(Event::Shown));
        self.ready.push_back(Event::Ended(ending));
    }

    fn usage(&mut self, response: &PromptResponse) -> Option<Usage> {
        let (reported, profile) = (response.usage.as_ref()?, self.agent.launch.profile());
        let cached_tokens = reported.cached_read_tokens.unwrap_or(0);
        let cache = cached_tokens.saturating_add(reported.cached_write_tokens.unwrap_or(0));
        let uncounted = if profile.cached_in_input { 0 } else { cache };
        let input_tokens = reported.input_tokens.saturating_add(uncounted);
        let now = Usage { input_tokens, output_tokens: reported.output_tokens, cached_tokens };
        if !profile.cumulative_usage {
            return Some(now);
        }
        Some(now.since(std::mem::replace(&mut self.agent.used, now)))
    }
}

impl Drop for Prompt<'_> {
    fn drop(&mut self) {
        if self.response.is_some() {
            self.cancel();
        }
    }
}

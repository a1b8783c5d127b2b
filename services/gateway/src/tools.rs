//! The tools of one turn, and the running of a model's calls to them.
//!
//! A call starts only after a checkpoint says that it has, and its result is checkpointed as soon
//! as it is known. So a call that a later attempt finds started and without a result was in flight.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::json;
use threadle_config::{Grant, Llm};
use threadle_proto::pb;
use threadle_proto::pb::activity::Kind;
use threadle_record::{Message, Part, Speaker, ToolCall, ToolResult};
use threadle_service::wire;
use threadle_tools::{Granted, Output, Spec, parse_arguments, spec};

use crate::context::{result_bytes, shortened};
use crate::live::Live;
use crate::outcome::{Fault, Transcript};
use crate::question::{ALLOW, Asking};
use crate::turn::Turn;
use crate::{Extension, Gateway, ToolUser, duty};

const ASK_HUMAN: &str = "ask_human";
pub const INTERRUPTED: &str = "This call was interrupted. It may or may not have taken effect.";
const CUT_OFF: &str = "Your reply reached its limit on tokens in the middle of this call, so the \
                       call was not made. Do the work in smaller calls.";

pub struct Kit<'a> {
    gateway: &'a Gateway,
    turn: &'a Turn,
    llm: &'a Llm,
    granted: Vec<Granted>,
    extensions: Vec<Arc<dyn Extension>>,
    user: ToolUser,
    may_ask: bool,
}

/// How far a call has got.
enum Progress {
    Approved,
    Done(Output),
}

type Advance<'a> = BoxFuture<'a, (&'a ToolCall, Result<Progress, Fault>)>;

#[derive(Deserialize)]
struct AskHuman {
    question: String,
    options: Option<Vec<String>>,
}

impl Gateway {
    pub async fn kit<'a>(&'a self, turn: &'a Turn, llm: &'a Llm) -> Result<Kit<'a>, Fault> {
        let granted = self.toolbox.tools(&llm.tools).await;
        let mut kit = Kit {
            gateway: self,
            turn,
            llm,
            granted: granted.map_err(|error| Fault::Permanent(error.to_string()))?,
            extensions: Vec::new(),
            user: ToolUser::default(),
            may_ask: turn.is_chat() || llm.tools.is_granted(ASK_HUMAN),
        };
        for grant in &llm.tools.grants {
            let Grant::Gateway(name) = grant else { continue };
            let Some(extension) = self.extensions.get(name) else { continue };
            if kit.extensions.is_empty() {
                kit.user = self.tool_user(turn).await?;
            }
            let tools = extension.tools(&kit.user).into_iter();
            kit.granted.extend(tools.map(|tool| Granted::new(&llm.tools, name, tool)));
            kit.extensions.push(Arc::clone(extension));
        }
        if turn.is_question() {
            kit.granted.retain(|granted| granted.harmless);
            kit.extensions.clear();
            kit.may_ask = false;
        }
        Ok(kit)
    }

    async fn tool_user(&self, turn: &Turn) -> Result<ToolUser, Fault> {
        let request = &turn.request;
        let user = ToolUser {
            agent: request.agent.clone(),
            session_id: request.session_id.clone(),
            role: request.context.as_ref().map(|it| it.role.clone()).unwrap_or_default(),
            ..ToolUser::default()
        };
        Ok(match turn.is_chat() {
            true => ToolUser { maker: self.find_chat(&request.scope).await?.chat.maker, ..user },
            false => ToolUser { thread_id: request.scope.clone(), ..user },
        })
    }
}

impl Kit<'_> {
    pub fn specs(&self) -> Vec<Spec> {
        let ask_human = self.may_ask.then(|| {
            let properties = json!({
                "question": { "type": "string" },
                "options": { "type": "array", "items": { "type": "string" }, "description": "Suggested answers." },
            });
            spec(ASK_HUMAN, "Asks the user a question and waits for the answer.", properties, &["question"])
        });
        self.granted.iter().map(|granted| granted.tool.spec().clone()).chain(ask_human).collect()
    }

    /// What the extensions add to the turn's prompt, which with it takes at most `bytes`.
    pub async fn briefing(&self, bytes: usize) -> Result<String, Fault> {
        let (prompt, mut text) = (&self.turn.request.prompt, String::new());
        for extension in &self.extensions {
            let left = bytes.saturating_sub(prompt.len() + text.len());
            text += &extension.briefing(&self.user, prompt, left).await?;
        }
        Ok(text)
    }

    pub async fn take_incoming(&self, transcript: &mut Transcript) -> Result<(), Fault> {
        for extension in &self.extensions {
            if let Some(incoming) = extension.incoming(&self.user).await {
                transcript.push(Message::new(Speaker::User, incoming.text));
                self.gateway.checkpoint(self.turn, transcript).await?;
                incoming.acknowledge.await;
            }
        }
        Ok(())
    }

    /// Gives every call of the last reply its result, all at once. If some wait for a human, the
    /// turn parks when the others have finished.
    pub async fn finish_calls(
        &self,
        transcript: &mut Transcript,
        live: &Live,
    ) -> Result<(), Fault> {
        let (position, calls) = open_calls(&transcript.messages);
        if calls.is_empty() {
            return Ok(());
        }
        let mut advancing = FuturesUnordered::<Advance<'_>>::new();
        for call in &calls {
            live.show(Kind::ToolCall(wire::tool_call(call)));
            if let Some(why) = self.objection(call, transcript, position) {
                advancing.push(refused(call, why));
                continue;
            }
            advancing.push(match self.granted(call) {
                Some(tool) if tool.needs_approval => {
                    Box::pin(async move { (call, self.approve(call, position).await) })
                }
                Some(_) => self.start(call, transcript, live),
                None if self.may_ask && call.name == ASK_HUMAN => {
                    Box::pin(async move { (call, self.ask(call, position).await) })
                }
                None => refused(call, format!("There is no tool {:.80?} here.", call.name)),
            });
        }
        let mut unanswered = None;
        // No future has been polled yet, and none is while a checkpoint is made.
        self.gateway.checkpoint(self.turn, transcript).await?;
        live.has_said(&transcript.messages);
        while let Some((call, progress)) = advancing.next().await {
            let shown = match progress {
                Ok(Progress::Approved) => {
                    advancing.push(self.start(call, transcript, live));
                    None
                }
                Ok(Progress::Done(output)) => {
                    let content = shortened(&output.text, result_bytes(self.llm)).into_owned();
                    let (call_id, name) = (call.id.clone(), call.name.clone());
                    let shown =
                        pb::ToolResult { call_id, name, content, is_error: output.is_error };
                    transcript.started.retain(|id| *id != call.id);
                    transcript.push(result_message(call, output));
                    Some(shown)
                }
                Err(waiting @ Fault::Unanswered(_)) => {
                    unanswered = Some(waiting);
                    continue;
                }
                Err(fault) => return Err(fault),
            };
            self.gateway.checkpoint(self.turn, transcript).await?;
            live.has_said(&transcript.messages);
            shown.into_iter().for_each(|result| live.show(Kind::ToolResult(result)));
        }
        unanswered.map_or(Ok(()), Err)
    }

    fn granted(&self, call: &ToolCall) -> Option<&Granted> {
        self.granted.iter().find(|it| it.tool.spec().name == call.name)
    }

    /// Why a call of the reply at `position` is not to be made, even if a human would approve it.
    fn objection(
        &self,
        call: &ToolCall,
        transcript: &Transcript,
        position: usize,
    ) -> Option<String> {
        let reply = &transcript.messages[position];
        if transcript.started.contains(&call.id) {
            Some(INTERRUPTED.to_owned())
        } else if reply.interrupted
            && matches!(reply.parts.last(), Some(Part::ToolCall(last)) if last.id == call.id)
        {
            // Cut before its arguments began, it would pass for a call that has none.
            Some(CUT_OFF.to_owned())
        } else {
            duty::objection(self.turn.request.duty(), call, &transcript.messages[..position])
        }
    }

    fn start<'a>(
        &'a self,
        call: &'a ToolCall,
        transcript: &mut Transcript,
        live: &Live,
    ) -> Advance<'a> {
        transcript.started.push(call.id.clone());
        live.runs(&call.id);
        let tool = &self.granted(call).expect("only a granted tool is started").tool;
        let pb::TurnRequest { cwd, session_id, .. } = &self.turn.request;
        let context = threadle_tools::Context { cwd: Path::new(cwd), session_id };
        Box::pin(async move {
            let output = self.gateway.execute(call, tool.call(&call.arguments, context)).await;
            (call, Ok(Progress::Done(output)))
        })
    }

    async fn approve(&self, call: &ToolCall, position: usize) -> Result<Progress, Fault> {
        let text = format!(
            "Allow {} to call {} with {}?",
            self.turn.request.agent, call.name, call.arguments
        );
        let asking = Asking::approval(format!("{position}/{}", call.id), text);
        Ok(match self.gateway.ask_human(self.turn, asking, Duration::ZERO).await?.as_deref() {
            Some(ALLOW) => Progress::Approved,
            Some(_) => failure("The user refused this call, so it was not made."),
            None => failure("Nobody approved this call in time, so it was not made."),
        })
    }

    async fn ask(&self, call: &ToolCall, position: usize) -> Result<Progress, Fault> {
        let AskHuman { question, options } = match parse_arguments::<AskHuman>(&call.arguments) {
            Ok(asked) if asked.question.trim().is_empty() => {
                return Ok(failure("The question is empty."));
            }
            Ok(asked) => asked,
            Err(wrong) => return Ok(failure(&wrong)),
        };
        let key = format!("{position}/{}", call.id);
        let asking =
            Asking { key, text: question, options: options.unwrap_or_default(), approval: false };
        Ok(match self.gateway.ask_human(self.turn, asking, Duration::ZERO).await? {
            Some(answer) => Progress::Done(Ok(answer).into()),
            None => failure("Nobody answered."),
        })
    }
}

fn failure(text: &str) -> Progress {
    Progress::Done(Err(text.to_owned()).into())
}

fn refused(call: &ToolCall, why: String) -> Advance<'_> {
    Box::pin(async move { (call, Ok(failure(&why))) })
}

pub fn result_message(call: &ToolCall, Output { text, is_error }: Output) -> Message {
    let result = ToolResult { call_id: call.id.clone(), text, is_error };
    Message::of(Speaker::Tool, vec![Part::ToolResult(result)])
}

/// The position of the last reply, and those of its calls that have no result.
pub fn open_calls(messages: &[Message]) -> (usize, Vec<ToolCall>) {
    let Some(position) = messages.iter().rposition(|it| it.speaker == Speaker::Assistant) else {
        return (0, Vec::new());
    };
    let results = || messages[position..].iter().flat_map(Message::tool_results);
    let is_open = |call: &&ToolCall| results().all(|result| result.call_id != call.id);
    (position, messages[position].tool_calls().filter(is_open).cloned().collect())
}

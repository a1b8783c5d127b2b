//! A server whose agents run on a scripted model, and short forms of the calls to it.

pub use std::collections::BTreeMap;

pub use futures::StreamExt;
pub use serde_json::json;
pub use threadle_client::pb;
use threadle_client::{Endpoint, Transport};
use threadle_proto::Problem;
use threadle_proto::pb::session_service_client::SessionServiceClient;
pub use threadle_scripted_model::{Answer, Gate, ScriptedModel, Seen};
pub use threadle_tests::{Home, Layout, Server, eventually, in_time};

pub use crate::common::{CHORE, REVIEW};

pub const DONE: &str = "---\n$status: done\n---\nFinished.";

pub struct Rig {
    pub server: Server,
    pub home: Home,
    pub model: ScriptedModel,
}

/// Calls one server's `SessionService`.
#[derive(Clone)]
pub struct Sessions(pub SessionServiceClient<Transport>);

/// The agents `gpt` and `claude` have `settings`, which may go on with more tables.
pub fn config(url: &str, settings: &str) -> String {
    let (own, tables) = settings
        .split_once("\n[")
        .map_or((settings, String::new()), |(own, rest)| (own, format!("[{rest}")));
    let mut config = "default_agent = 'gpt'\n".to_owned();
    for (name, api) in [("gpt", "openai"), ("claude", "anthropic")] {
        config += &format!(
            "[providers.{name}]\napi = '{api}'\nbase_url = '{url}'\n[agents.{name}]\nkind = 'llm'\nmodel = '{name}/m'\n\
             retry = {{ initial = '1ms' }}\n{own}\n"
        );
    }
    config + &tables
}

impl Rig {
    pub fn start(settings: &str, script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::laid_out(Layout::Together, settings, script)
    }

    pub fn laid_out(
        layout: Layout,
        settings: &str,
        script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let model = ScriptedModel::start(script);
        let home = crate::common::home(&config(&model.url(), settings))
            .with("OPERATOR", "operator-secret");
        Self { server: Server::start(&home, layout), home, model }
    }

    pub fn sessions(&self) -> Sessions {
        Sessions::at(self.server.endpoint())
    }

    /// Starts a thread on the server, and returns its id while it runs.
    pub async fn run(&self, workflow: &str, agent: &str) -> String {
        let options = Some(pb::RunOptions { detach: true, ..Default::default() });
        let request = pb::RunThreadRequest {
            options,
            ..crate::common::run_request(workflow, "The task.", agent)
        };
        self.server.client().run(request).result().await.unwrap().thread.unwrap().id
    }

    pub async fn join(&self, thread: &str) -> pb::Thread {
        let request = pb::JoinThreadRequest { thread_id: thread.into(), timeout: None };
        let joined =
            async || self.server.client().thread_service().join_thread(request.clone()).await.ok();
        eventually("the join", joined).await.into_inner().thread.unwrap()
    }

    pub async fn btw(&self, thread: &str, text: &str, kind: pb::BtwKind) -> pb::BtwExchange {
        thread_btw(&self.server, thread, text, kind).await.unwrap()
    }

    /// The kinds of a finished thread's durable events.
    pub async fn events(&self, thread: &str) -> Vec<pb::thread_event::Kind> {
        let request = pb::WatchThreadRequest {
            thread_id: thread.into(),
            detail: pb::Detail::Steps.into(),
            ..Default::default()
        };
        self.server
            .client()
            .watch(request)
            .map(|event| event.unwrap().kind.unwrap())
            .collect()
            .await
    }
}

pub async fn thread_btw(
    server: &Server,
    thread: &str,
    text: &str,
    kind: pb::BtwKind,
) -> Result<pb::BtwExchange, Problem> {
    let request = pb::BtwThreadRequest {
        thread_id: thread.into(),
        text: text.into(),
        kind: kind.into(),
        ..Default::default()
    };
    let updates = server.client().thread_service().btw_thread(request).await?.into_inner();
    exchange(updates.map(|it| it.map(|it| it.update.unwrap())).collect().await)
}

/// Checks that the id comes first, and that the answer streams under it.
fn exchange(
    updates: Vec<Result<pb::BtwUpdate, tonic::Status>>,
) -> Result<pb::BtwExchange, Problem> {
    let mut updates = updates.into_iter().collect::<Result<Vec<_>, _>>()?;
    let Some(pb::btw_update::Kind::Done(done)) = updates.pop().unwrap().kind else {
        panic!("it has no end")
    };
    assert!(updates[0].kind.is_none() && updates.iter().all(|update| update.id == done.id));
    assert!(updates.iter().any(|update| update.kind.is_some()));
    Ok(done)
}

pub fn message(session: &str, request_id: &str, content: &str) -> pb::SendMessageRequest {
    pb::SendMessageRequest {
        session_id: session.into(),
        request_id: request_id.into(),
        content: content.into(),
        interrupt: false,
    }
}

impl Sessions {
    pub fn at(endpoint: Endpoint) -> Self {
        Self(SessionServiceClient::new(endpoint.connect().unwrap()))
    }

    fn raw(&self) -> SessionServiceClient<Transport> {
        self.0.clone()
    }

    pub async fn create(&self, agent: &str) -> String {
        self.create_with(pb::CreateSessionRequest { agent: agent.into(), ..Default::default() })
            .await
            .id
    }

    pub async fn create_with(&self, request: pb::CreateSessionRequest) -> pb::Session {
        self.raw().create_session(request).await.unwrap().into_inner().session.unwrap()
    }

    pub async fn get(&self, id: &str) -> pb::Session {
        self.raw()
            .get_session(pb::GetSessionRequest { session_id: id.into() })
            .await
            .unwrap()
            .into_inner()
            .session
            .unwrap()
    }

    /// Sends at once, whether or not the result is awaited.
    pub fn send(
        &self,
        request: pb::SendMessageRequest,
    ) -> impl Future<Output = Result<pb::ChatReply, Problem>> + use<> {
        let mut client = self.raw();
        let task = tokio::spawn(async move { client.send_message(request).await });
        async { Ok(in_time("the reply", task).await.unwrap()?.into_inner().reply.unwrap()) }
    }

    pub async fn say(&self, id: &str, content: &str) -> pb::ChatReply {
        self.send(message(id, "", content)).await.unwrap()
    }

    pub async fn cancel(&self, id: &str) {
        self.raw()
            .cancel_turn(pb::CancelTurnRequest { session_id: id.into(), ..Default::default() })
            .await
            .unwrap();
    }

    pub async fn fork(&self, id: &str, turn: u32, agent: &str) -> String {
        let request = pb::ForkSessionRequest {
            session_id: id.into(),
            turn: Some(turn),
            agent: agent.into(),
            ..Default::default()
        };
        self.raw().fork_session(request).await.unwrap().into_inner().session.unwrap().id
    }

    /// Every page.
    pub async fn messages(&self, id: &str, newest_first: bool, page_size: u32) -> Vec<pb::Message> {
        let mut request = pb::ListMessagesRequest {
            session_id: id.into(),
            newest_first,
            page_size,
            ..Default::default()
        };
        let mut messages = Vec::new();
        loop {
            let page = self.raw().list_messages(request.clone()).await.unwrap().into_inner();
            assert!(page.messages.len() <= page_size as usize);
            messages.extend(page.messages);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return messages;
            }
        }
    }

    pub async fn contents(&self, id: &str) -> Vec<String> {
        self.messages(id, false, 100).await.into_iter().map(|it| it.content).collect()
    }

    pub async fn watch(&self, id: &str, cursor: u64) -> tonic::Streaming<pb::WatchSessionResponse> {
        self.raw()
            .watch_session(pb::WatchSessionRequest { session_id: id.into(), cursor })
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn btw(
        &self,
        id: &str,
        text: &str,
        kind: pb::BtwKind,
    ) -> Result<pb::BtwExchange, Problem> {
        let request = pb::BtwSessionRequest {
            session_id: id.into(),
            text: text.into(),
            kind: kind.into(),
            ..Default::default()
        };
        let updates = self.raw().btw_session(request).await?.into_inner();
        exchange(updates.map(|it| it.map(|it| it.update.unwrap())).collect().await)
    }

    /// Waits until exactly so many are open, and returns them in the order of their texts.
    pub async fn questions(&self, count: usize) -> Vec<pb::Question> {
        let open = async || {
            let listed =
                self.raw().list_questions(pb::ListQuestionsRequest::default()).await.ok()?;
            Some(listed.into_inner().questions).filter(|open| open.len() == count)
        };
        let mut open = eventually("the questions", open).await;
        open.sort_by_key(|question| question.text.clone());
        open
    }

    pub async fn answer(&self, question: &pb::Question, answer: &str) -> Result<(), Problem> {
        let request = pb::AnswerQuestionRequest {
            question_id: question.id.clone(),
            answer: answer.into(),
            ..Default::default()
        };
        Ok(self.raw().answer_question(request).await.map(drop)?)
    }
}

/// Reads a watch until its turn has shown `text`, and returns the last cursor.
pub async fn until_text(watch: &mut tonic::Streaming<pb::WatchSessionResponse>, text: &str) -> u64 {
    let mut shown = String::new();
    loop {
        let event = in_time(text, watch.message()).await.unwrap().unwrap().event.unwrap();
        if let Some(pb::session_event::Kind::Activity(pb::Activity {
            kind: Some(pb::activity::Kind::Text(more)),
        })) = event.kind
        {
            shown += &more;
        }
        if shown.contains(text) {
            return event.cursor;
        }
    }
}

pub async fn until(what: &str, holds: impl Fn() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}

pub fn shell(command: &str) -> Answer {
    Answer::tool_call("shell", json!({ "command": command }))
}

/// A command that notes its start in `work/started`, and ends when `work/go` exists.
pub const HELD: &str = "echo x >> started; until [ -e go ]; do sleep 0.02; done; echo released";

/// The results of tool calls in a request to the OpenAI API.
pub fn results(seen: &Seen) -> Vec<String> {
    seen.messages().into_iter().filter(|(role, _)| role == "tool").map(|(_, text)| text).collect()
}

pub fn tool_names(seen: &Seen) -> Vec<&str> {
    seen.body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

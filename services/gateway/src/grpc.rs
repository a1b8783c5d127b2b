//! `AgentGateway`. Each turn runs in a task of its own, so that none waits for another.

use std::collections::HashMap;
use std::sync::Arc;

use async_stream::try_stream;
use futures::TryStreamExt;
use threadle_config::AgentKind;
use threadle_proto::pb;
use threadle_proto::pb::{ask_response, run_turn_response};
use threadle_record::chat::Chat;
use threadle_service::auth::Caller;
use threadle_service::ledger::decode;
use threadle_service::{Replies, replies, telemetry};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::Gateway;
use crate::live::Live;

pub struct Service(pub Arc<Gateway>);

type Answer<T> = Result<Response<T>, Status>;
/// Unbounded, but a turn says no more than the limit on a reply.
type Responses = mpsc::UnboundedSender<pb::RunTurnResponse>;

fn start_turn(
    gateway: &Arc<Gateway>,
    tag: u64,
    turn: pb::TurnRequest,
    responses: &Responses,
    abandoned: &CancellationToken,
) -> Arc<Live> {
    let respond = move |responses: &Responses, kind| {
        drop(responses.send(pb::RunTurnResponse { tag, kind: Some(kind) }))
    };
    let (gateway, activity, outcome) = (Arc::clone(gateway), responses.clone(), responses.clone());
    let live = Live::new(abandoned.clone(), move |kind| {
        respond(&activity, run_turn_response::Kind::Activity(pb::Activity { kind: Some(kind) }));
    });
    let live = Arc::new(live);
    let link = Arc::clone(&live);
    let span = tracing::info_span!(parent: None, "turn", agent = turn.agent, turn = turn.turn_id);
    let span = telemetry::child_of(&turn.traceparent, span);
    let host = gateway.host.clone();
    let take = async move {
        respond(&outcome, run_turn_response::Kind::Outcome(gateway.take_turn(turn, &live).await));
    };
    // Spawning moves a future some ten times, and this one takes kilobytes.
    host.spawn_work(Box::pin(take).instrument(span));
    link
}

/// Acts on a request for a turn that is running.
fn pass_on(gateway: &Arc<Gateway>, request: pb::RunTurnRequest, live: &Live) {
    match request.note {
        Some(note) => live.hear(note),
        None if request.btw.is_empty() => live.interrupted.cancel(),
        None => gateway.answer_btw(request.btw, live.scene()),
    }
}

#[tonic::async_trait]
impl pb::agent_gateway_server::AgentGateway for Service {
    type RunTurnStream = Replies<pb::RunTurnResponse>;
    type AskStream = Replies<pb::AskResponse>;
    type BtwStream = Replies<pb::BtwResponse>;
    type WorkStream = Replies<pb::WorkResponse>;

    async fn run_turn(
        &self,
        request: Request<Streaming<pb::RunTurnRequest>>,
    ) -> Answer<Self::RunTurnStream> {
        let (gateway, mut requests) = (Arc::clone(&self.0), request.into_inner());
        Ok(replies(try_stream! {
            let (sender, mut responses) = mpsc::unbounded_channel::<pb::RunTurnResponse>();
            let abandoned = CancellationToken::new();
            let _when_dropped = abandoned.clone().drop_guard();
            let (mut running, mut more_may_come) = (HashMap::<u64, Arc<Live>>::new(), true);
            while more_may_come || !running.is_empty() {
                let request = tokio::select! {
                    biased;
                    Some(response) = responses.recv() => {
                        if matches!(response.kind, Some(run_turn_response::Kind::Outcome(_))) {
                            running.remove(&response.tag);
                        }
                        yield response;
                        continue;
                    }
                    request = requests.message(), if more_may_come => request,
                };
                match request? {
                    Some(pb::RunTurnRequest { tag, turn: Some(turn), .. }) => {
                        running.insert(tag, start_turn(&gateway, tag, turn, &sender, &abandoned));
                    }
                    Some(request) => running.get(&request.tag).map_or((), |live| pass_on(&gateway, request, live)),
                    None => more_may_come = false,
                }
            }
        }))
    }

    async fn ask(&self, request: Request<pb::AskRequest>) -> Answer<Self::AskStream> {
        let (gateway, (sender, mut responses)) = (Arc::clone(&self.0), mpsc::unbounded_channel());
        let activity = sender.clone();
        let live = Live::new(CancellationToken::new(), move |kind| {
            drop(
                activity.send(Ok(ask_response::Kind::Activity(pb::Activity { kind: Some(kind) }))),
            );
        });
        let hang_up = live.interrupted.clone().drop_guard();
        self.0.host.spawn_work(async move {
            drop(sender.send(
                gateway.ask(request.into_inner(), &live).await.map(ask_response::Kind::Answer),
            ));
        });
        Ok(replies(try_stream! {
            let _hang_up = hang_up;
            while let Some(kind) = responses.recv().await {
                yield pb::AskResponse { kind: Some(kind?) };
            }
        }))
    }

    async fn btw(&self, request: Request<pb::BtwRequest>) -> Answer<Self::BtwStream> {
        let updates = self.0.btw(request.into_inner()).await?;
        Ok(replies(updates.map_ok(|update| pb::BtwResponse { update: Some(update) })))
    }

    async fn create_chat(
        &self,
        request: Request<pb::CreateChatRequest>,
    ) -> Answer<pb::CreateChatResponse> {
        let pb::CreateChatRequest { session, maker, title, supervisor } = request.into_inner();
        let begun =
            Chat { maker: decode(&maker)?, title, is_supervisor: supervisor, ..Chat::default() };
        let stored = self.0.create_chat(session.unwrap_or_default(), begun).await?;
        Ok(Response::new(pb::CreateChatResponse { session_id: stored.chat.id.to_string() }))
    }

    async fn close_sessions(
        &self,
        request: Request<pb::CloseSessionsRequest>,
    ) -> Answer<pb::CloseSessionsResponse> {
        self.0.close_sessions(request.into_inner()).await?;
        Ok(Response::new(pb::CloseSessionsResponse {}))
    }

    async fn list_agents(
        &self,
        _: Request<pb::ListAgentsRequest>,
    ) -> Answer<pb::ListAgentsResponse> {
        let mut connected = self.0.worker_counts().await?;
        let info = |name: &str, kind: &str, workers| pb::AgentInfo {
            name: name.to_owned(),
            kind: kind.to_owned(),
            workers,
            missing: String::new(),
        };
        let configured = self.0.host.config.agents().map(|(name, agent)| {
            let kind = match agent.kind {
                AgentKind::Llm(_) => "llm",
                AgentKind::Acp(ref acp) => {
                    let missing = threadle_acp::find_program(acp).err().map(|it| it.to_string());
                    return pb::AgentInfo {
                        missing: missing.unwrap_or_default(),
                        ..info(&name, "acp", 0)
                    };
                }
                AgentKind::Command(_) => "command",
                AgentKind::Worker => "worker",
                AgentKind::Rehearsal => "rehearsal",
            };
            info(&name, kind, connected.remove(&name).unwrap_or(0))
        });
        let mut agents: Vec<_> = configured.collect();
        agents.extend(connected.iter().map(|(name, &workers)| info(name, "worker", workers)));
        agents.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Response::new(pb::ListAgentsResponse { agents }))
    }

    async fn check_agent(
        &self,
        request: Request<pb::CheckAgentRequest>,
    ) -> Answer<pb::CheckAgentResponse> {
        Ok(Response::new(self.0.check_agent(&request.get_ref().agent).await?))
    }

    async fn work(&self, request: Request<Streaming<pb::WorkRequest>>) -> Answer<Self::WorkStream> {
        Ok(replies(Arc::clone(&self.0).work(Caller::of(&request), request.into_inner())))
    }
}

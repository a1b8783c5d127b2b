//! Compares what clients were told with what the cluster holds once the faults are over.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use futures::{StreamExt, TryStreamExt, stream};
use threadle_client::pb::thread_event::Kind;
use threadle_client::{Client, pb};
use threadle_tests::{PATIENCE, in_time};

use super::cluster::Cluster;
use super::load::{STEPS, Told};

const CHECKS_AT_ONCE: usize = 16;

/// The promise that was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    WriteKept,
    StepOnce,
    RequestOnce,
    ToolCallOnce,
    NothingStuck,
    NoCallFails,
}

#[derive(Debug)]
pub struct Finding {
    pub broken: Broken,
    detail: String,
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {:.1500}", self.broken, self.detail)
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn unless(&mut self, holds: bool, broken: Broken, detail: impl Display) {
        self.0.extend((!holds).then(|| Finding { broken, detail: detail.to_string() }));
    }
}

pub async fn check(cluster: &Cluster, told: &Told) -> Vec<Finding> {
    let (client, mut found) =
        (&cluster.client, Findings(check_threads(&cluster.client, told).await));
    told.failed.iter().for_each(|call| found.unless(false, Broken::NoCallFails, call));
    told.unfinished.iter().for_each(|job| found.unless(false, Broken::NothingStuck, job));
    check_census(client, told, &mut found).await;
    check_plans(client, told, &mut found).await;
    check_chats(client, told, &mut found).await;
    for (question, answer) in &told.answers {
        let again = in_time("an answer", client.ask(question.clone()).answer()).await;
        found.unless(
            again.as_ref() == Ok(answer),
            Broken::WriteKept,
            format_args!("{answer:?} is now {again:?}"),
        );
    }

    let missing: Vec<_> = told.sent.difference(&told.received).collect();
    found.unless(
        missing.is_empty(),
        Broken::WriteKept,
        format_args!("never delivered: {missing:?}"),
    );
    let (depth, sent) =
        (client.mailbox("archive").counts().await.unwrap().depth as usize, told.sent.len());
    found.unless(depth >= sent, Broken::WriteKept, format_args!("{depth} of {sent} messages"));
    found.unless(depth <= sent, Broken::RequestOnce, format_args!("{depth} of {sent} messages"));

    let mut made = BTreeSet::new();
    for call in cluster.agents.calls() {
        found.unless(made.insert(call.clone()), Broken::ToolCallOnce, call);
    }
    for call in cluster.agents.finished().difference(&made) {
        found.unless(
            false,
            Broken::ToolCallOnce,
            format_args!("{call} has a result, and was not made"),
        );
    }
    let store = client.verify_store().await.unwrap();
    found.unless(store.ok, Broken::WriteKept, format_args!("{store:?}"));
    found.0
}

/// Every step that a thread's log has ever recorded, in order.
async fn recorded(client: &Client, thread: &pb::Thread) -> Vec<pb::Step> {
    let (thread_id, detail) = (thread.id.clone(), pb::Detail::Steps.into());
    let mut events =
        client.watch(pb::WatchThreadRequest { thread_id, detail, ..Default::default() });
    let (mut steps, mut cursor) = (Vec::new(), 0);
    while cursor < thread.cursor {
        let event = match in_time("an event", events.try_next()).await {
            // A load that is still running may delete it. The steps then show up as missing.
            Err(problem) if problem.reason == "THREAD_NOT_FOUND" => break,
            event => event.unwrap().unwrap(),
        };
        cursor = event.cursor;
        if let Some(Kind::Step(step)) = event.kind {
            steps.push(step);
        }
    }
    steps
}

/// It may be called while the load runs.
pub async fn check_threads(client: &Client, told: &Told) -> Vec<Finding> {
    let checks = stream::iter(&told.steps).map(|(id, reported)| check_thread(client, id, reported));
    checks.buffered(CHECKS_AT_ONCE).concat().await
}

async fn check_thread(client: &Client, id: &str, reported: &[pb::Step]) -> Vec<Finding> {
    let mut found = Findings::default();
    let short = |steps: &[pb::Step]| -> Vec<_> {
        steps.iter().map(|step| format!("{}:{:.8}", step.number, step.id)).collect()
    };
    let Ok(thread) = client.thread(id).await else {
        return vec![Finding { broken: Broken::WriteKept, detail: format!("thread {id} is gone") }];
    };
    let log = recorded(client, &thread).await;
    let detail =
        format!("thread {id} reported {:?} and recorded {:?}", short(reported), short(&log));
    // A step and the poke that revises it share a number.
    let places: BTreeSet<_> = log.iter().map(|it| (it.number, it.revises.is_empty())).collect();
    found.unless(places.len() == log.len(), Broken::StepOnce, &detail);
    found.unless(log.starts_with(reported), Broken::WriteKept, &detail);
    if thread.state() == pb::ThreadState::Ended {
        let history = client.steps(id).await.unwrap_or_default();
        let revised = |step: &&pb::Step| log.iter().any(|later| later.revises == step.id);
        let is_kept = log.iter().filter(|step| !revised(step)).all(|step| history.contains(step));
        let is_whole = history.iter().map(|step| step.number).eq(1..=STEPS);
        let detail = format!("{detail}, and has {:?}", short(&history));
        found.unless(is_kept && is_whole, Broken::WriteKept, detail);
    }
    found.0
}

/// Every thread, chat and plan is one that a client was told of, and has come to its end.
async fn check_census(client: &Client, told: &Told, found: &mut Findings) {
    let tasks = told.plans.iter().flat_map(|plan| &plan.tasks).map(|task| &task.thread_id);
    let known: BTreeSet<_> = told.steps.keys().chain(tasks).collect();
    let mut threads = client.threads(Default::default());
    while let Some(thread) = threads.try_next().await.unwrap() {
        let has_ended = thread.state() == pb::ThreadState::Ended;
        found.unless(has_ended, Broken::NothingStuck, format_args!("{thread:?}"));
        found.unless(
            !told.deleted.contains(&thread.id),
            Broken::WriteKept,
            format_args!("{} was deleted", thread.id),
        );
        found.unless(
            known.contains(&thread.id),
            Broken::RequestOnce,
            format_args!("nobody heard of thread {}", thread.id),
        );
    }
    let (chats, plans) =
        (client.sessions(Default::default()).count().await, client.plans().count().await);
    found.unless(
        chats <= told.chats.len(),
        Broken::RequestOnce,
        format_args!("there are {chats} chats"),
    );
    found.unless(
        plans <= told.plans.len(),
        Broken::RequestOnce,
        format_args!("there are {plans} plans"),
    );
}

async fn check_plans(client: &Client, told: &Told, found: &mut Findings) {
    for plan in &told.plans {
        found.unless(
            plan.state() == pb::PlanState::Ended,
            Broken::NoCallFails,
            format_args!("{plan:?}"),
        );
        let now = client.plan(&plan.id).await.map(|now| now.tasks);
        found.unless(
            now.as_ref() == Ok(&plan.tasks),
            Broken::WriteKept,
            format_args!("{plan:?} is now {now:?}"),
        );
        for task in plan.tasks.iter().filter(|task| !task.step_id.is_empty()) {
            let thread = client.join(&task.thread_id, Some(PATIENCE)).await.unwrap();
            let log = recorded(client, &thread).await;
            let is_once = log.iter().map(|step| &step.id).eq([&task.step_id]) && task.attempts == 1;
            found.unless(is_once, Broken::StepOnce, format_args!("{task:?} recorded {log:?}"));
        }
    }
}

async fn check_chats(client: &Client, told: &Told, found: &mut Findings) {
    for (id, turns) in &told.chats {
        let request = pb::ListMessagesRequest { session_id: id.clone(), ..Default::default() };
        let messages: Vec<_> = client.messages(request).try_collect().await.unwrap_or_default();
        let session = client.session(id).await.unwrap_or_default();
        found.unless(!session.busy, Broken::NothingStuck, format_args!("{session:?}"));
        let is_counted = session.turn_count as usize == turns.len();
        found.unless(
            is_counted,
            Broken::RequestOnce,
            format_args!("{} replies in {session:?}", turns.len()),
        );
        for (text, reply) in turns {
            let mut turn = messages.iter().filter(|it| it.turn == reply.turn).map(|it| &it.content);
            let is_kept = turn.next() == Some(text) && turn.next_back() == Some(&reply.answer);
            found.unless(is_kept, Broken::WriteKept, format_args!("{text:?} had {reply:?}"));
            let has_replied = !reply.interrupted && reply.error.is_empty();
            found.unless(has_replied, Broken::NoCallFails, format_args!("{reply:?}"));
        }
    }
}

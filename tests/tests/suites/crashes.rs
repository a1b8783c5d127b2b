//! `kill -9` at seeded random moments loses no acknowledged step and records none twice.

use std::time::Duration;

use futures::TryStreamExt;
use threadle_client::pb::thread_event::Kind;
use threadle_client::{Client, Reply, Worker, pb};
use threadle_tests::{Layout, Part, Server, Signal, in_time};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::common::{ENDLESS, WORKER, home, run_request, serve, step_ids, text};

const KILLS: usize = 100;
const STEPS: u32 = 5;

/// Runs a thread through every crash, and returns its id with the steps that were acknowledged.
async fn follow(client: Client, agent: &str, began: oneshot::Sender<()>) -> (String, Vec<String>) {
    let options = Some(pb::RunOptions { max_steps: STEPS, ..Default::default() });
    let mut events =
        client.run(pb::RunThreadRequest { options, ..run_request(ENDLESS, "x", agent) });
    let (mut acknowledged, mut began) = (Vec::new(), Some(began));
    loop {
        let event = events.try_next().await.unwrap().unwrap();
        drop(began.take());
        match event.kind {
            Some(Kind::Step(step)) => acknowledged.push(step.id),
            Some(Kind::Result(result)) => {
                let reason = result.thread.unwrap().reason;
                assert!(reason.contains("step limit"), "{reason}");
                return (event.thread_id, acknowledged);
            }
            _ => {}
        }
    }
}

async fn survives_kills(layout: Layout, part: Part) {
    let mut server = Server::start(&home(WORKER), layout);
    let worker = Worker::new("remote", |_| async { Ok(Reply::status("done")) }).concurrency(8);
    let _serving = serve(worker, &server.client());
    let (mut random, mut runs) = (fastrand::Rng::with_seed(part as u64), JoinSet::new());
    for _ in 0..KILLS {
        // A new run for each kill, so that there is always work in flight.
        let (began, beginning) = oneshot::channel();
        let agent = if random.bool() { "rehearsal" } else { "remote" };
        runs.spawn(follow(server.client(), agent, began));
        if random.u8(..4) > 0 {
            let _ = in_time("a run to begin", beginning).await;
        }
        tokio::time::sleep(Duration::from_micros(random.u64(..15_000))).await;
        server.restart(part);
    }

    let client = server.client();
    for (id, acknowledged) in in_time("every run", runs.join_all()).await {
        let steps = client.steps(&id).await.unwrap();
        assert!(steps.iter().map(|step| step.number).eq(1..=STEPS));
        assert!(steps.iter().map(|step| &step.id).eq(&acknowledged));
    }
    let threads: Vec<_> = client.threads(Default::default()).try_collect().await.unwrap();
    assert_eq!(threads.len(), KILLS);
    let store = client.verify_store().await.unwrap();
    assert!(store.ok, "{store:?}");
    // Besides the steps there are a workflow, a task, an origin and each role's instructions.
    assert!(store.objects <= KILLS as u64 * u64::from(STEPS) + 5, "{store:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_one_server_loses_no_step_and_repeats_none() {
    survives_kills(Layout::Together, Part::Serve).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_thread_service_loses_no_step_and_repeats_none() {
    survives_kills(Layout::Apart, Part::Thread).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_gateway_loses_no_step_and_repeats_none() {
    survives_kills(Layout::Apart, Part::Gateway).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_step_service_loses_no_step_and_repeats_none() {
    survives_kills(Layout::Apart, Part::Step).await;
}

#[test]
fn killing_a_command_loses_no_step_that_it_printed() {
    let home = home("default_agent = 'rehearsal'");
    let id = home.field("thread start endless -p x", "/id");
    let (mut random, mut printed) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..KILLS {
        let mut run = home.spawn(&format!("thread resume {id} --max-steps 100000"));
        if random.u8(..4) > 0 {
            run.wait_for_output("Running thread");
        }
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        run.signal(Signal::KILL);
        // Such as `3. ping → done  step 06FK3M9Q2A · rehearsal · 1ms`.
        for line in run.finish().stdout.lines().filter(|line| line.contains(" · rehearsal")) {
            let words: Vec<_> = line.split_whitespace().collect();
            let number: usize = words[0].trim_end_matches('.').parse().unwrap();
            printed.push((number, words[5].to_owned()));
        }
    }
    let steps = step_ids(&home, &id);
    assert!(!printed.is_empty() && printed.is_sorted_by(|one, next| one.0 < next.0));
    assert!(printed.iter().all(|(number, id)| steps[number - 1].starts_with(id)));
    let store = home.json("store verify");
    assert!(text(&store["objects"]).parse::<usize>().unwrap() <= steps.len() + 5, "{store}");
}

//! Transient failures are retried by the agent's policy, on a backoff that is on disk.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use threadle_scripted_model::{Answer, Seen};
use threadle_tests::{Layout, Server};

use crate::common::{assert_holds, state, suspends, wait_until_parked};
use crate::scripts::{DONE, scripted};

const QUICKLY: &str = "retry = { attempts = 3, initial = '1ms' }";

#[test]
fn a_rate_limit_an_overload_and_a_lost_connection_are_sent_again_unchanged() {
    let (home, model) = scripted(QUICKLY, |request| match request.number {
        0 => Answer::error(429, "slow down"),
        1 => Answer::error(529, "overloaded"),
        2 => Answer::text("Half a rep").and_drop(),
        _ => Answer::text(DONE),
    });
    let head = home.field("run chore -p x", "/head");
    assert_eq!(home.field(&format!("step show {head}"), "/body"), "Finished.");
    let requests = model.requests();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|request| request.body == requests[0].body));
}

#[test]
fn a_failure_during_a_repair_repeats_only_the_repair() {
    let (home, model) = scripted(QUICKLY, |request| match request.number {
        0 | 4 => Answer::text("---\n$status: wrong\n---\nThe work."),
        3 => Answer::text("---\n$status: done\n---\n"),
        _ => Answer::error(503, "overloaded"),
    });
    let head = home.field("run chore -p x", "/head");
    assert_eq!(home.field(&format!("step show {head}"), "/body"), "The work.");
    assert_holds(&suspends(&home, "run chore -p x").1, &["overloaded", "after 4 attempts"], &[]);
    let is_repair = |seen: &Seen| seen.last_user_text().starts_with("Your reply could not be used");
    let repairs: Vec<_> = model.requests().iter().map(is_repair).collect();
    assert_eq!(repairs, [false, true, true, true, false, true, true, true, true]);
}

#[test]
fn a_thread_suspends_once_its_retries_are_spent_and_at_once_on_a_lasting_error() {
    let (home, model) = scripted(QUICKLY, |request| match request.number {
        0..4 => Answer::error(503, "overloaded"),
        _ => Answer::error(401, "wrong key"),
    });
    let (id, reason) = suspends(&home, "run chore -p x");
    assert_holds(&reason, &["overloaded", "after 4 attempts"], &[]);
    let (_, reason) = suspends(&home, &format!("thread resume {id}"));
    assert_holds(&reason, &["wrong key"], &[]);
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn retry_after_and_the_count_of_attempts_outlive_a_crash() {
    for layout in Layout::BOTH {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&times);
        let (home, _model) = scripted("retry = { attempts = 1, initial = '1ms' }", move |_| {
            noted.lock().unwrap().push(SystemTime::now());
            Answer::error(429, "slow down").header("retry-after", "2")
        });
        let mut server = Server::start(&home, layout);
        let mut run = server.remote().spawn("run chore -p x");
        run.wait_for_output("slow down");
        layout.parts().iter().for_each(|&part| server.restart(part));
        assert_holds(&run.finish().exits(3).stdout, &["after 2 attempts"], &[]);
        let times = times.lock().unwrap();
        assert!(times[1].duration_since(times[0]).unwrap() >= Duration::from_millis(1990));
    }
}

#[test]
fn a_thread_that_waits_to_retry_says_why_and_obeys_orders_and_its_time_limit() {
    let (home, _model) =
        scripted("", |_| Answer::error(429, "slow down").header("retry-after", "600"));
    let server = Server::start(&home, Layout::Together);
    let remote = server.remote();
    for (order, rest) in [("pause", "idle"), ("stop", "idle"), ("cancel", "cancelled")] {
        let id = remote.field("run chore -p x --background", "/id");
        wait_until_parked(&remote, &id, "retry");
        assert_holds(&remote.field(&format!("thread show {id}"), "/reason"), &["slow down"], &[]);
        remote.json(&format!("thread {order} {id}"));
        assert_eq!(state(&remote.run(&format!("--json thread join {id}")).json()), rest);
    }
    assert_holds(&suspends(&remote, "run chore -p x --max-time 300ms").1, &["time limit"], &[]);
}

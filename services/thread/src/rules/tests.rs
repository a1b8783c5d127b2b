use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use threadle_record::ObjectId;

use super::*;

fn thread(rest: Rest, next_role: &str) -> Thread {
    Thread {
        rest,
        next_role: next_role.into(),
        head: Some(ObjectId::of(b"head")),
        ..Thread::default()
    }
}

fn poke() -> Goal {
    Goal::Poke { text: "shorter".into(), if_head: None }
}

fn resume() -> Goal {
    Goal::Resume { text: String::new(), fresh_session: false, only_if_suspended: false }
}

#[test]
fn a_running_or_cancelled_thread_refuses_every_run() {
    for goal in [Goal::Execute { count: 1 }, resume(), poke()] {
        assert_eq!(admit(&thread(Rest::Idle, "a"), true, &goal), Err(Refusal::Running));
        assert_eq!(admit(&thread(Rest::Cancelled, ""), false, &goal), Err(Refusal::Cancelled));
    }
}

#[test]
fn a_poke_needs_a_head_and_the_one_that_was_named() {
    assert_eq!(admit(&Thread::default(), false, &poke()), Err(Refusal::Empty));
    let naming =
        |id: ObjectId| Goal::Poke { text: "x".into(), if_head: format!("{id:.8}").parse().ok() };
    assert_eq!(admit(&thread(Rest::Ended, ""), false, &naming(ObjectId::of(b"head"))), Ok(()));
    let moved = admit(&thread(Rest::Ended, ""), false, &naming(ObjectId::of(b"other")));
    assert!(matches!(moved, Err(Refusal::HeadMoved(_))));
}

#[test]
fn the_last_allowed_step_may_end_the_thread() {
    let run = Run { steps: 5, max_steps: 5, ..Run::default() };
    assert_eq!(halt(&thread(Rest::Idle, END), &run, 0), Some(Halt::at(Rest::Ended)));
    assert_eq!(halt(&thread(Rest::Idle, "a"), &run, 0).unwrap().rest, Rest::Suspended);
}

#[test]
fn a_poke_reopens_an_ended_thread_only_if_it_routes_to_a_role() {
    assert_eq!(after_poke(&thread(Rest::Ended, END), "", None), (Halt::at(Rest::Ended), None));
    let (halt, notice) = after_poke(&thread(Rest::Ended, "writer"), "", None);
    assert_eq!(halt.rest, Rest::Idle);
    assert!(notice.unwrap().contains("reopens"));
}

#[test]
fn a_poke_does_not_itself_end_a_thread() {
    let (halt, notice) = after_poke(&thread(Rest::Idle, END), "writer", None);
    assert_eq!(halt.rest, Rest::Idle);
    assert!(notice.unwrap().contains("will end"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_loop_stops_at_the_first_limit_that_it_meets(
        count in proptest::option::of(1..40u32),
        max_steps in 1..40u32,
        max_tokens in proptest::option::of(1..400u64),
        max_time in proptest::option::of(1..40u64),
    ) {
        let mut run = Run { count, max_steps, max_tokens, max_time, ..Run::default() };
        let halted = loop {
            if let Some(halted) = halt(&thread(Rest::Idle, "a"), &run, run.steps.into()) {
                break halted;
            }
            (run.steps, run.tokens) = (run.steps + 1, run.tokens + 10);
        };
        let limits = [Some(max_steps.into()), max_tokens.map(|limit| limit.div_ceil(10)), max_time];
        let limit = limits.into_iter().flatten().min().unwrap() as u32;
        prop_assert_eq!(run.steps, limit.min(count.unwrap_or(limit)));
        prop_assert_eq!(halted.rest == Rest::Idle, count == Some(run.steps));
        prop_assert_eq!(halted.reason.contains("limit"), halted.rest == Rest::Suspended);
    }
}

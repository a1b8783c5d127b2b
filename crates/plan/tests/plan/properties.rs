//! Random plans, with threads that end in a random order and fail at random.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use threadle_plan::record::{Mail, State};

use crate::world::{World, parse};

/// For each task: which earlier ones it needs, as bits, and what kind it is.
fn text(tasks: &[(u8, u8)], parallel: u32, is_adaptive: bool) -> String {
    let mut text =
        format!("name: p\nparallel: {parallel}\nadaptive: {{ enabled: {is_adaptive} }}\ntasks:\n");
    for (index, (needs, kind)) in tasks.iter().enumerate() {
        let needs: Vec<_> = needed(index, *needs).collect();
        let kind = ["", "retries: 1", "for_each: [1, 2, 3]", "for_each: []", "candidates: [x, y]"]
            [usize::from(*kind)];
        text += &format!("  t{index}: {{ prompt: P, needs: {needs:?}, {kind} }}\n");
    }
    text
}

fn needed(index: usize, bits: u8) -> impl Iterator<Item = String> {
    (0..index).filter(move |need| bits >> need & 1 == 1).map(|need| format!("t{need}"))
}

fn job_names(index: &str, tasks: &[(u8, u8)]) -> Vec<String> {
    match tasks[index[1..].parse::<usize>().unwrap()].1 {
        2 => (0..3).map(|item| format!("{index}[{item}]")).collect(),
        3 => Vec::new(),
        _ => vec![index.to_owned()],
    }
}

/// Plays the plan to its end, resuming it when it fails. Returns every thread that it started.
fn play(
    tasks: &[(u8, u8)],
    mut world: World,
    parallel: u32,
    dice: &[(u8, bool)],
    crashes: bool,
) -> World {
    let (mut finished, mut dice) = (HashSet::new(), dice.iter().copied());
    while world.state() != State::Ended {
        if crashes {
            world.crash();
        }
        assert!(world.running.len() <= parallel as usize);
        if world.state() == State::Failed {
            assert!(world.running.is_empty());
            world.send(Mail::Resume);
        }
        assert!(!world.running.is_empty(), "the plan is stuck");
        let (pick, fails) = dice.next().unwrap_or((0, false));
        let next = world.running.remove(usize::from(pick) % world.running.len());
        if let Some(index) = next.role.strip_prefix('t') {
            let index: usize = index.parse().unwrap();
            let mut needs = needed(index, tasks[index].0).flat_map(|need| job_names(&need, tasks));
            assert!(needs.all(|job| finished.contains(&job)), "{} began too soon", next.role);
            assert!(!finished.contains(&next.launch.task), "{} ran again", next.launch.task);
            finished.extend((!fails).then_some(next.launch.task));
        }
        match fails {
            true => world.suspend(next.launch.thread, "no"),
            false => {
                let output = json!({ "$status": "bid", "confidence": 0.5, "tasks": [] });
                world.end(next.launch.thread, output, "");
            }
        }
    }
    let total = (0..tasks.len()).flat_map(|it| job_names(&format!("t{it}"), tasks)).count();
    assert_eq!((finished.len(), world.board.progress()), (total, (total as u32, total as u32)));
    world
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_file_is_valid_or_has_faults_on_its_lines(
        edits in vec((any::<prop::sample::Index>(), 0..6_usize, "[-:#{}\\[\\]&*!|.,'\n é]{0,2}|\\{\\{ tasks\\.t[0-4]"), 1..4),
    ) {
        let mut chars: Vec<_> = text(&[(0, 1), (1, 2), (3, 4), (5, 0)], 2, true).chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(chars.len() - removed);
            chars.splice(at..at + removed, piece.chars());
        }
        let text = String::from_iter(chars);
        match parse(&text) {
            Ok(plan) => {
                let names: HashSet<_> = plan.tasks.iter().map(|task| &task.name).collect();
                prop_assert!(plan.tasks.iter().flat_map(|task| &task.needs).all(|it| names.contains(it)));
            }
            Err(faults) => {
                let lines = 1..=text.lines().count() as u32 + 1;
                prop_assert!(!faults.0.is_empty() && faults.0.iter().all(|it| lines.contains(&it.line)), "{}", faults);
            }
        }
    }

    #[test]
    fn every_job_finishes_once_and_in_order_and_a_crash_changes_nothing(
        tasks in vec((any::<u8>(), 0..5_u8), 1..8),
        parallel in 1..5_u32,
        is_adaptive: bool,
        dice in vec((any::<u8>(), proptest::bool::weighted(0.35)), 0..40),
    ) {
        let [calm, crashed] = [false, true].map(|crashes| {
            let world = World::new(&text(&tasks, parallel, is_adaptive));
            play(&tasks, world, parallel, &dice, crashes).started
        });
        prop_assert_eq!(calm.iter().collect::<HashSet<_>>().len(), calm.len());
        prop_assert_eq!(calm, crashed);
    }

    #[test]
    fn a_graph_is_refused_exactly_if_it_has_a_cycle(needs in vec(0..32_u8, 5).prop_flat_map(|a| (Just(a), vec(0..32_u8, 5)))) {
        let needs: Vec<u8> = needs.0.iter().zip(needs.1).map(|(a, b)| a & b & b >> 1).collect();
        let task = |(index, bits): (usize, &u8)| {
            format!("  t{index}: {{ prompt: P, needs: {:?} }}\n", needed(5, *bits).collect::<Vec<_>>())
        };
        let text = format!("name: p\ntasks:\n{}", needs.iter().enumerate().map(task).collect::<String>());
        let mut done = 0_u8;
        for _ in 0..5 {
            done = (0..5).filter(|&it| needs[it] & !done == 0).map(|it| 1 << it).sum();
        }
        prop_assert_eq!(parse(&text).is_ok(), done == 31);
    }

    #[test]
    fn a_damaged_file_is_a_plan_or_has_faults_with_lines(cut in 0..200_usize, junk in "[-:{}\\[\\]&*!|>'\" \na-z0-9.]{0,6}") {
        let mut text = text(&[(0, 1), (1, 2), (3, 4)], 2, true);
        text.insert_str(cut.min(text.len()), &junk);
        if let Err(faults) = parse(&text) {
            prop_assert!(!faults.0.is_empty() && faults.0.iter().all(|fault| fault.line > 0));
        }
    }
}

mod briefing;
mod digest;
mod facts;
mod scrub;

/// The same cases on every run, and no file of past failures.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(8),
        failure_persistence: None,
        ..Default::default()
    }
}

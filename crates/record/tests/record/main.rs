//! The format of stored records, which every later release must read.

mod encoding;
mod golden;
mod ids;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

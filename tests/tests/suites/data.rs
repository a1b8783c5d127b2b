//! The care of data, as a user takes it: deleting, collecting, backing up, and PostgreSQL.

mod backups;
mod deleting;
mod full_disk;
mod postgres;

use threadle_tests::Home;

const PLAN: &str = "
name: pair
tasks:
  first: { prompt: One. }
  second: { prompt: Two., needs: [first] }
";

fn home(config: &str) -> Home {
    let home = crate::common::home(&format!("default_agent = 'rehearsal'\n{config}"));
    home.write("work/plan.yaml", PLAN);
    home
}

/// Makes a thread, a session and a plan of two threads, all finished, and returns their ids.
fn fill(home: &Home) -> [String; 3] {
    let thread = home.field("run review -p Draft.", "/id");
    let session = home.field("chat -p Hello.", "/sessionId");
    [thread, session, home.field("plan run plan.yaml", "/id")]
}

/// How many threads, sessions and plans there are.
fn counts(home: &Home) -> [usize; 3] {
    ["thread", "session", "plan"].map(|kind| {
        home.json(&format!("{kind} list"))[format!("{kind}s")].as_array().map_or(0, Vec::len)
    })
}

fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect()
}

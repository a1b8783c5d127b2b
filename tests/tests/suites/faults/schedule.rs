//! Which faults strike what, and when. All of it follows from the seed.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use super::cluster::Cluster;

/// In milliseconds, as are the lengths below.
const BETWEEN_FAULTS: Range<u64> = 0..1100;
const SHORT: Range<u64> = 0..1500;
/// Outlasts the ping of a client, but not always that of a server.
const MIDDLING: Range<u64> = 4000..9000;
/// Outlasts every lease, so that whoever comes back has been replaced.
const LONG: Range<u64> = 14_000..17_000;
/// A victim is left alone for this long afterwards.
const REST: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// SIGKILL, or for PostgreSQL an immediate shutdown. It starts again afterwards.
    Kill,
    /// A clean stop, and a start.
    Restart,
    /// SIGSTOP, and later SIGCONT.
    Freeze,
    /// It loses its links to whatever keeps its records, and keeps all others.
    Isolate,
    /// Every connection on a link is closed.
    Cut,
    /// Requests arrive and no answer does, until the link is cut.
    LoseReplies,
    /// Nothing passes, and then all that was sent arrives late.
    Stall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Replica(usize),
    Link(usize),
    Postgres,
    Redis,
}

/// The kinds of victim, each harm to them, and how many faults in 40 it makes.
const MIX: [(Victim, Harm, usize); 11] = [
    (Victim::Replica(0), Harm::Kill, 7),
    (Victim::Replica(0), Harm::Restart, 3),
    (Victim::Replica(0), Harm::Freeze, 7),
    (Victim::Replica(0), Harm::Isolate, 2),
    (Victim::Link(0), Harm::Cut, 7),
    (Victim::Link(0), Harm::LoseReplies, 6),
    (Victim::Link(0), Harm::Stall, 4),
    (Victim::Postgres, Harm::Kill, 1),
    (Victim::Postgres, Harm::Restart, 1),
    (Victim::Redis, Harm::Kill, 1),
    (Victim::Redis, Harm::Restart, 1),
];

struct Fault {
    at: Duration,
    harm: Harm,
    lasting: Duration,
}

/// Each victim's faults, in order. Those of different victims overlap.
pub struct Schedule(BTreeMap<Victim, Vec<Fault>>);

impl Schedule {
    pub fn new(seed: u64, count: u64, cluster: &Cluster) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut faults, mut free_at) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let (mut deck, mut at) = (Vec::new(), 0);
        for _ in 0..count {
            if deck.is_empty() {
                deck.extend(MIX.iter().flat_map(|&(kind, harm, times)| vec![(kind, harm); times]));
                random.shuffle(&mut deck);
            }
            let (kind, harm) = deck.pop().unwrap();
            let mut victims: Vec<_> = match kind {
                Victim::Replica(_) => (0..cluster.replicas.len()).map(Victim::Replica).collect(),
                Victim::Link(_) => (0..cluster.links.len()).map(Victim::Link).collect(),
                database => vec![database],
            };
            at += random.u64(BETWEEN_FAULTS);
            let start = |victim: &Victim| free_at.get(victim).map_or(at, |free| at.max(*free));
            random.shuffle(&mut victims);
            let victim = victims.into_iter().min_by_key(start).unwrap();
            let lasting = match (harm, random.u8(..10)) {
                (Harm::Cut, _) => 0,
                (Harm::Freeze | Harm::Stall | Harm::Isolate, 0..2) => random.u64(LONG),
                (Harm::Freeze | Harm::Stall, 2..4) | (Harm::Isolate, _) => random.u64(MIDDLING),
                _ => random.u64(SHORT),
            };
            let start = start(&victim);
            free_at.insert(victim, start + lasting + REST);
            let [at, lasting] = [start, lasting].map(Duration::from_millis);
            faults.entry(victim).or_default().push(Fault { at, harm, lasting });
        }
        Self(faults)
    }

    /// Returns once every fault is over, and its victim is whole again.
    pub fn inflict(&self, cluster: &mut Cluster) {
        let began = Instant::now();
        let strike = &|victim, name: &str, suffer: &mut dyn FnMut(Harm, Duration)| {
            for Fault { at, harm, lasting } in self.0.get(&victim).into_iter().flatten() {
                sleep(at.saturating_sub(began.elapsed()));
                println!(
                    "{:7.2}s {harm:?} {name} for {lasting:.1?}",
                    began.elapsed().as_secs_f32()
                );
                suffer(*harm, *lasting);
            }
        };
        let Cluster { replicas, redis, postgres, links, .. } = cluster;
        scope(|threads| {
            let processes =
                (0..).map(Victim::Replica).zip(replicas).chain([(Victim::Redis, redis)]);
            for (victim, process) in processes {
                let name = process.name.clone();
                threads.spawn(move || {
                    strike(victim, &name, &mut |harm, time| process.suffer(harm, time))
                });
            }
            for (victim, link) in (0..).map(Victim::Link).zip(links) {
                threads.spawn(move || {
                    strike(victim, &link.name, &mut |harm, time| link.suffer(harm, time))
                });
            }
            strike(Victim::Postgres, "postgres", &mut |harm, lasting| {
                if harm == Harm::Kill {
                    postgres.crash()
                } else {
                    postgres.stop()
                }
                sleep(lasting);
                postgres.launch();
            });
        });
    }
}

impl Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut counts, mut long) = (BTreeMap::<_, u32>::new(), 0);
        for (victim, fault) in
            self.0.iter().flat_map(|(to, all)| all.iter().map(move |it| (to, it)))
        {
            let kind = format!("{victim:?}");
            *counts.entry((kind.split('(').next().unwrap().to_owned(), fault.harm)).or_default() +=
                1;
            long += u32::from(fault.lasting >= Duration::from_millis(LONG.start));
        }
        for ((kind, harm), count) in counts {
            write!(formatter, "{count} {kind} {harm:?}, ")?;
        }
        write!(formatter, "of which {long} outlast a lease")
    }
}

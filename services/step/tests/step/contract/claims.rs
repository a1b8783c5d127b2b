use std::collections::BTreeSet;

use futures::future::join_all;
use threadle_proto::pb::{self, Log};
use threadle_step::{Backlog, Claimed, Store, StoreError};
use threadle_tests::eventually;

use super::{Backing, append, appending, get, in_time, names, value, write, writing};

/// A time that no test lives to see.
const LATER: u64 = 1 << 50;

pub fn placed(name: &str, owner: &str, queue: &str, due_at: u64) -> pb::RefWrite {
    let placement = Some(pb::Placement { owner: owner.into(), queue: queue.into(), due_at });
    pb::RefWrite { placement, ..write(name, 0, value(0)) }
}

pub fn request(owner: &str, limit: u32) -> pb::ClaimRequest {
    pb::ClaimRequest { owner: owner.into(), queues: vec!["q".into()], limit, ..Default::default() }
}

pub async fn claim(store: &dyn Store, owner: &str, limit: u32) -> Claimed {
    store.claim(request(owner, limit)).await.unwrap()
}

pub async fn a_claim_takes_what_is_due_in_its_queues_and_fences_the_old_version(
    backing: &impl Backing,
) {
    let store = backing.open().await;
    let _alive = store.attend("me".into()).await.unwrap();
    let mut queues = store.feed().queues();
    let refs = [
        placed("second", "", "q", 2),
        placed("first", "", "q", 1),
        placed("later", "", "q", LATER),
        placed("elsewhere", "", "other", 0),
        placed("unqueued", "", "", 0),
    ];
    let states = store.commit(writing(refs)).await.unwrap();
    in_time(queues.changed()).await.unwrap();

    let mut backlog = store.backlog().await.unwrap();
    backlog.retain(|queue| queue.queue == "q");
    assert_eq!(backlog, [Backlog { queue: "q".into(), due: 2 }]);

    let first = claim(&*store, "me", 1).await.refs;
    assert_eq!(first, [get(&*store, "first").await]);
    assert!(first[0].held);
    assert_eq!(names(&claim(&*store, "me", 10).await.refs), ["second"]);
    let nothing = claim(&*store, "me", 10).await;
    assert_eq!(nothing.refs, []);
    // A store with a clock of its own gives the time on ours.
    assert!(nothing.next_due.unwrap().abs_diff(LATER) < 1_000_000);

    let stale = store.commit(writing([write("first", states[1].version, value(1))])).await;
    assert!(matches!(stale, Err(StoreError::Conflict(_))));
    let version = first[0].state.unwrap().version;
    store.commit(writing([write("first", version, value(1))])).await.unwrap();
    let held = store.claim(pb::ClaimRequest { recover: true, ..request("me", 1) }).await.unwrap();
    assert_eq!(BTreeSet::from_iter(names(&held.refs)), ["first", "second"].into());
}

pub async fn a_ref_is_taken_from_its_owner_only_when_that_has_died(backing: &impl Backing) {
    let (theirs, ours) = (backing.open().await, backing.open().await);
    let _alive = ours.attend("heir".into()).await.unwrap();
    // An owner that reconnects attends twice for a moment.
    let lost = theirs.attend("mortal".into()).await.unwrap();
    let presence = theirs.attend("mortal".into()).await.unwrap();
    drop(lost);
    let refs = [placed("queued", "mortal", "q", 0), placed("private", "mortal", "", 0)];
    theirs.commit(writing(refs)).await.unwrap();
    assert!(get(&*ours, "private").await.held);
    assert_eq!(claim(&*ours, "heir", 10).await.refs, []);

    drop(presence);
    eventually("a death", async || (!get(&*ours, "private").await.held).then_some(())).await;
    let heir = async || claim(&*ours, "heir", 10).await.refs.pop();
    assert_eq!(eventually("a claim", heir).await.name, "queued");
    assert!(matches!(ours.attend("../name".into()).await, Err(StoreError::Invalid(_))));
}

pub async fn mail_makes_a_waiting_ref_due_and_leaves_its_version_alone(backing: &impl Backing) {
    let store = backing.open().await;
    let _alive = store.attend("me".into()).await.unwrap();
    let version = store.commit(writing([placed("a", "", "q", u64::MAX)])).await.unwrap()[0].version;
    store.commit(appending([append("a", Log::Events, value(0))])).await.unwrap();
    assert_eq!(claim(&*store, "me", 1).await.refs, []);
    store.commit(appending([append("a", Log::Inbox, value(0))])).await.unwrap();
    assert_eq!(get(&*store, "a").await.state.unwrap().version, version);
    assert_eq!(names(&claim(&*store, "me", 1).await.refs), ["a"]);
}

pub async fn claimers_that_race_never_share_a_ref(backing: &impl Backing) {
    let stores = [backing.open().await, backing.open().await];
    let refs = (0..100).map(|number| placed(&format!("{number:03}"), "", "q", 0));
    stores[0].commit(writing(refs)).await.unwrap();
    let claimer = async |number: usize| {
        let (store, owner) = (&stores[number % 2], format!("owner{number}"));
        let (presence, mut taken) = (store.attend(owner.clone()).await.unwrap(), Vec::new());
        while let refs = claim(&**store, &owner, 3).await.refs
            && !refs.is_empty()
        {
            taken.extend(refs.into_iter().map(|found| found.name));
        }
        (presence, taken)
    };
    let results = join_all([claimer(0), claimer(1), claimer(2), claimer(3)]).await;
    let mut taken: Vec<_> = results.iter().flat_map(|(_, taken)| taken.clone()).collect();
    taken.sort();
    assert!(taken.into_iter().eq((0..100).map(|number| format!("{number:03}"))));
}

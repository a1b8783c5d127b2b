use futures::future::join;
use threadle_proto::pb::{self, Log};
use threadle_record::{Object, ObjectId, Turn, canonical};
use threadle_step::{Store, StoreError, collect};

use super::{Backing, append, appending, create, text, value, write, writing};

fn turn(agent: &str, parent: Option<ObjectId>) -> (ObjectId, Vec<u8>) {
    let turn = Turn { agent: agent.into(), parent, ..Turn::default() };
    let record = canonical::encode(&Object::Turn(turn));
    (ObjectId::of(&record), record)
}

/// Stores objects that each link to the one before, and that nothing else reaches.
pub async fn chain(store: &dyn Store, name: &str, length: usize) -> Vec<ObjectId> {
    let (mut ids, mut objects) = (Vec::new(), Vec::new());
    for _ in 0..length {
        let (id, record) = turn(name, ids.last().copied());
        ids.push(id);
        objects.push(record);
    }
    store.commit(pb::CommitRequest { objects, ..Default::default() }).await.unwrap();
    ids
}

pub async fn a_collection_deletes_just_what_no_ref_or_entry_reaches(backing: &impl Backing) {
    let store = backing.open().await;
    let (forked, logged) = (chain(&*store, "a", 1300).await, chain(&*store, "b", 3).await);
    // More links than one byte can count.
    let wide: Vec<_> = (0..200).map(|number| text(&number.to_string())).collect();
    let ids: Vec<_> = wide.iter().map(|(id, _)| *id).collect();
    let request = pb::CommitRequest {
        objects: wide.into_iter().map(|(_, record)| record).collect(),
        appends: vec![
            append("fork", Log::Events, canonical::encode(&logged[0])),
            append("fork", Log::Inbox, canonical::encode(&logged[1])),
            append("fork", Log::Drafts, b"\xff is no record".to_vec()),
        ],
        ..writing([
            write("fork", 0, canonical::encode(&forked[99])),
            write("wide", 0, canonical::encode(&ids)),
        ])
    };
    store.commit(request).await.unwrap();

    let report = collect(&*store, true).await.unwrap();
    assert_eq!((report.freed_objects, report.kept_objects), (1201, 302));
    assert!(report.freed_bytes > 1201 * 32);
    assert_eq!(store.record(forked[100]).await.unwrap(), None);
    let verified = store.verify().await.unwrap();
    assert_eq!((verified.faults, verified.objects), (vec![], 302));
    assert_eq!(collect(&*store, false).await.unwrap().freed_objects, 0);
}

pub async fn a_sweep_spares_whatever_was_linked_to_since_the_collection_began(
    backing: &impl Backing,
) {
    let (store, other) = (backing.open().await, backing.open().await);
    let version = create(&*store, "old").await;
    let texts = ["created", "updated", "mailed", "quoted", "stored again", "unloved"].map(text);
    let objects = texts.iter().map(|(_, record)| record.clone()).collect();
    store.commit(pb::CommitRequest { objects, ..Default::default() }).await.unwrap();
    let link = |index: usize| canonical::encode(&texts[index].0);

    let collector = store.collector().await.unwrap();
    collector.begin().await.unwrap();
    assert!(matches!(collect(&*other, false).await, Err(StoreError::Collecting)));
    let linkers = [
        writing([write("new", 0, link(0))]),
        writing([write("old", version, link(1))]),
        appending([append("old", Log::Inbox, link(2))]),
        pb::CommitRequest { objects: vec![turn("", Some(texts[3].0)).1], ..Default::default() },
        pb::CommitRequest {
            objects: vec![texts[4].1.clone()],
            ..writing([write("c", 0, link(4))])
        },
    ];
    for (request, (id, _)) in linkers.into_iter().zip(&texts) {
        other.commit(request).await.unwrap();
        assert_eq!(collector.sweep(vec![texts[5].0, *id]).await.unwrap(), None);
        assert!(collector.relinked().await.unwrap().contains(id));
    }
    assert!(collector.sweep(vec![texts[5].0]).await.unwrap() > Some(0));
    let late = other.commit(writing([write("late", 0, link(5))])).await;
    assert!(matches!(late, Err(StoreError::LinkMissing(_))));

    // As if its process had died.
    drop(collector);
    other.commit(writing([write("later", 0, value(0))])).await.unwrap();
    let collected = async || collect(&*other, false).await.ok();
    let report = threadle_tests::eventually("the right to collect", collected).await;
    assert_eq!((report.freed_objects, report.kept_objects), (2, 4));
}

pub async fn links_that_race_with_a_collection_are_whole_or_refused(backing: &impl Backing) {
    let (store, other) = (backing.open().await, backing.open().await);
    let mut kept = 0;
    for round in 0..4 {
        let ids = chain(&*store, &round.to_string(), 2000).await;
        let forks = async {
            let mut last = 0;
            for length in (50..=2000).step_by(50) {
                let link = canonical::encode(&ids[length - 1]);
                match other.commit(writing([write(&format!("{round}/{length}"), 0, link)])).await {
                    Ok(_) => last = length as u64,
                    Err(error) => assert!(matches!(error, StoreError::LinkMissing(_)), "{error}"),
                }
            }
            last
        };
        let (collected, last) = join(collect(&*store, false), forks).await;
        collected.unwrap();
        kept += last;
        let verified = store.verify().await.unwrap();
        assert_eq!((verified.faults, verified.objects), (vec![], kept));
    }
}

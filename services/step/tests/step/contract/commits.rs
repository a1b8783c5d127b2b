use futures::future::join_all;
use threadle_proto::pb::{self, Log};
use threadle_record::{Object, Origin, canonical};
use threadle_step::StoreError;

use super::{Backing, append, appending, create, get, text, value, write, writing};

pub async fn a_commit_is_read_back_whole_by_a_store_opened_later(backing: &impl Backing) {
    let (id, record) = text(&"nul\0 é 🧵".repeat(100_000));
    let link = canonical::encode(&id);
    let request = pb::CommitRequest {
        objects: vec![record.clone(), record.clone()],
        appends: vec![append("a", Log::Events, link.clone()), append("a", Log::Inbox, value(1))],
        ..writing([write("a", 0, link.clone()), write("b", 0, value(2))])
    };
    let states = backing.open().await.commit(request).await.unwrap();
    assert_eq!((states[0].events, states[0].inbox, states[1].events), (1, 1, 0));

    let store = backing.open().await;
    assert!(store.record(id).await.unwrap() == Some(record));
    let found = get(&*store, "a").await;
    assert_eq!((found.value, found.state), (link, Some(states[0])));
    let report = store.verify().await.unwrap();
    assert_eq!((report.ok, report.objects, report.refs, report.log_entries), (true, 1, 2, 2));
}

pub async fn a_refused_commit_writes_nothing_and_spoils_no_other(backing: &impl Backing) {
    let store = backing.open().await;
    let version = create(&*store, "old").await;
    create(&*store, "kept").await;
    let (id, record) = text("never stored");
    let spoilt = |spoil: &dyn Fn(&mut pb::CommitRequest)| {
        let mut request = pb::CommitRequest {
            objects: vec![record.clone()],
            appends: vec![append("old", Log::Events, value(1))],
            deletes: vec!["kept".into()],
            ..writing([write("new", 0, value(1))])
        };
        spoil(&mut request);
        store.commit(request)
    };
    let check = |name: &str, version| pb::RefVersion { name: name.into(), version };
    let results = join_all([
        spoilt(&|it| it.refs.push(write("old", version + 1, value(1)))),
        spoilt(&|it| it.refs.push(write("old", 0, value(1)))),
        spoilt(&|it| it.checks.push(check("old", 0))),
        spoilt(&|it| it.checks.push(check("absent", version))),
        spoilt(&|it| it.refs.push(write("new", 0, value(2)))),
        spoilt(&|it| it.objects.push(vec![9])),
        spoilt(&|it| it.object_ids.push(9)),
        spoilt(&|it| it.appends.push(append("old", Log::Unspecified, value(1)))),
        store.commit(pb::CommitRequest {
            checks: vec![check("old", version), check("absent", 0)],
            ..writing([write("innocent", 0, value(1))])
        }),
    ])
    .await;
    assert!(
        results[..4].iter().all(|it| matches!(it, Err(StoreError::Conflict(_)))),
        "{results:?}"
    );
    assert!(
        results[4..8].iter().all(|it| matches!(it, Err(StoreError::Invalid(_)))),
        "{results:?}"
    );
    assert!(results[8].is_ok());
    assert_eq!(store.record(id).await.unwrap(), None);
    assert_eq!(store.get_ref("new".into()).await.unwrap(), None);
    assert_eq!(
        get(&*store, "old").await.state,
        Some(pb::RefState { version, events: 0, inbox: 0 })
    );
    assert_eq!(get(&*store, "kept").await.value, value(0));
}

pub async fn of_writers_that_race_for_one_version_only_one_wins(backing: &impl Backing) {
    let stores = [backing.open().await, backing.open().await];
    let mut version = 0;
    for round in 1..=30 {
        let commits = (0..6).zip(stores.iter().cycle()).map(|(writer, store)| {
            let appends = vec![append("a", Log::Events, value(writer))];
            store.commit(pb::CommitRequest {
                appends,
                ..writing([write("a", version, value(writer))])
            })
        });
        let results = (0..).zip(join_all(commits).await);
        let won: Vec<_> = results.filter_map(|(writer, it)| Some((writer, it.ok()?[0]))).collect();
        let [(writer, state)] = won[..] else { panic!("{won:?}") };
        assert_eq!((get(&*stores[0], "a").await.value, state.events), (value(writer), round));
        version = state.version;
    }
}

pub async fn a_repeated_commit_succeeds_and_is_applied_once(backing: &impl Backing) {
    let (store, other) = (backing.open().await, backing.open().await);
    let appends = vec![append("a", Log::Events, value(1))];
    let request =
        pb::CommitRequest { request_id: u64::MAX, appends, ..writing([write("a", 0, value(1))]) };
    let first = store.commit(request.clone()).await.unwrap();
    assert_eq!(other.commit(request.clone()).await.unwrap(), first);
    assert_eq!(get(&*store, "a").await.state, Some(first[0]));

    let stranger = pb::CommitRequest { request_id: 8, ..request.clone() };
    assert!(matches!(store.commit(stranger).await, Err(StoreError::Conflict(_))));
    store.commit(writing([write("a", first[0].version, value(2))])).await.unwrap();
    assert!(matches!(store.commit(request).await, Err(StoreError::Conflict(_))));
}

pub async fn a_record_may_link_only_to_what_is_stored_or_earlier_in_its_commit(
    backing: &impl Backing,
) {
    let store = backing.open().await;
    create(&*store, "a").await;
    let (id, target) = text("target");
    let origin = canonical::encode(&Object::Origin(Origin { workflow: id, task: id }));
    let storing = |objects| pb::CommitRequest { objects, ..Default::default() };
    let linkers = [
        storing(vec![origin.clone(), target.clone()]),
        writing([write("b", 0, canonical::encode(&id))]),
        appending([append("a", Log::Events, canonical::encode(&id))]),
        appending([append("a", Log::Inbox, canonical::encode(&id))]),
    ];
    for request in linkers.clone() {
        assert!(
            matches!(store.commit(request).await, Err(StoreError::LinkMissing(link)) if link == id)
        );
    }
    store.commit(storing(vec![target, origin])).await.unwrap();
    for request in linkers {
        store.commit(request).await.unwrap();
    }
}

pub async fn a_deleted_ref_takes_its_logs_and_labels_and_never_reuses_a_version(
    backing: &impl Backing,
) {
    let store = backing.open().await;
    let labels = vec!["label".to_owned()];
    let first = pb::RefWrite {
        labels: Some(pb::Labels { labels: labels.clone() }),
        ..write("a", 0, value(1))
    };
    let appends = vec![append("a", Log::Events, value(1))];
    let old = store
        .commit(pb::CommitRequest { appends: appends.clone(), ..writing([first]) })
        .await
        .unwrap()[0];
    let deletes = vec!["a".into(), "absent".into()];
    store.commit(pb::CommitRequest { deletes, ..Default::default() }).await.unwrap();
    store.commit(appending(appends)).await.unwrap();
    assert_eq!(store.tail("a".into(), 0, 0).await.unwrap(), None);

    assert_ne!(create(&*store, "a").await, old.version);
    assert_eq!(store.read_log("a".into(), Log::Events, 0).await.unwrap(), []);
    assert_eq!(
        store.list_refs(pb::ListRefsRequest { labels, ..Default::default() }).await.unwrap(),
        []
    );
    assert!(store.commit(writing([write("a", old.version, value(2))])).await.is_err());
}

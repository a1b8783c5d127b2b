use futures::future::join;
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;
use threadle_proto::pb::{self, Log};
use threadle_record::canonical;
use threadle_step::{Restoring, Store, StoreError, backup, collect, restore};

use super::collections::chain;
use super::{Backing, append, create, get, names, text, value, write, writing};

pub async fn save(store: &dyn Store) -> Vec<u8> {
    backup(store, threadle_tests::PATIENCE)
        .map_ok(|response| response.data)
        .try_concat()
        .await
        .unwrap()
}

pub async fn load(
    store: &dyn Store,
    file: &[u8],
    mode: Restoring,
) -> Result<pb::RestoreStoreResponse, StoreError> {
    let pieces: Vec<_> = file.chunks(1000).map(|piece| Ok(piece.to_vec())).collect();
    restore(store, stream::iter(pieces).boxed(), mode).await
}

pub async fn a_backup_moves_everything_to_sqlite_and_back_and_leaves_runs_idle(
    backing: &impl Backing,
) {
    let (store, folder) = (backing.open().await, TempDir::new().unwrap());
    let _alive = store.attend("me".into()).await.unwrap();
    let tip = canonical::encode(chain(&*store, "a", 1500).await.last().unwrap());
    let (large, record) = text(&"nul\0 é 🧵".repeat(300_000));
    let all = ["thread/B", "thread/A", "chore/\0"];
    let refs = all.map(|name| pb::RefWrite {
        placement: Some(pb::Placement { owner: "me".into(), queue: "q".into(), due_at: 7 }),
        labels: Some(pb::Labels { labels: vec!["x".into(), name.into()] }),
        ..write(name, 0, tip.clone())
    });
    let mut appends: Vec<_> = (1..=2500).map(|it| append(all[1], Log::Events, value(it))).collect();
    appends.push(append(all[1], Log::Inbox, canonical::encode(&large)));
    appends.push(append(all[1], Log::Drafts, b"draft".into()));
    let request = pb::CommitRequest { objects: vec![record.clone()], appends, ..writing(refs) };
    store.commit(request).await.unwrap();

    let sqlite = folder.open().await;
    let report = load(&*sqlite, &save(&*store).await, Restoring::Write).await.unwrap();
    let totals = report.totals.unwrap();
    assert_eq!(
        (totals.objects, totals.refs, totals.log_entries, totals.threads),
        (1501, 3, 2501, 2)
    );
    let deletes = all.map(String::from).into();
    store.commit(pb::CommitRequest { deletes, ..Default::default() }).await.unwrap();
    assert_eq!(collect(&*store, true).await.unwrap().kept_objects, 0);
    load(&*store, &save(&*sqlite).await, Restoring::Write).await.unwrap();

    for copy in [sqlite, store] {
        assert_eq!(copy.verify().await.unwrap().faults, [""; 0]);
        assert!(copy.record(large).await.unwrap().as_ref() == Some(&record));
        let request = pb::ListRefsRequest { labels: vec!["x".into()], ..Default::default() };
        assert_eq!(names(&copy.list_refs(request).await.unwrap()), [all[2], all[1], all[0]]);
        let (thread, chore) = (get(&*copy, all[1]).await, get(&*copy, all[2]).await);
        assert_eq!((&thread.value, thread.placement), (&tip, Some(pb::Placement::default())));
        assert_eq!(thread.state.map(|state| (state.events, state.inbox)), Some((2500, 1)));
        let last = copy.read_log(all[1].into(), Log::Events, 2499).await.unwrap();
        assert_eq!(last, [pb::LogEntry { number: 2500, value: value(2500) }]);
        assert_eq!(copy.tail(all[1].into(), 2500, 0).await.unwrap().unwrap().drafts, []);
        assert_eq!((chore.held, &*chore.placement.unwrap().queue), (false, "q"));
    }
}

pub async fn a_backup_taken_beside_a_writer_shows_one_moment(backing: &impl Backing) {
    let store = backing.open().await;
    chain(&*store, "ballast", 3000).await;
    let mut version = create(&*store, "a").await;
    let steps = async {
        for number in 1..=150 {
            let (id, record) = text(&number.to_string());
            let request = pb::CommitRequest {
                objects: vec![record],
                appends: vec![append("a", Log::Events, canonical::encode(&id))],
                ..writing([write("a", version, value(number))])
            };
            version = store.commit(request).await.unwrap()[0].version;
        }
    };
    let backups = async { [save(&*store).await, save(&*store).await] };
    for file in join(steps, backups).await.1 {
        let folder = TempDir::new().unwrap();
        let copy = folder.open().await;
        let totals = load(&*copy, &file, Restoring::Write).await.unwrap().totals.unwrap();
        assert_eq!(get(&*copy, "a").await.value, value(totals.log_entries));
        assert_eq!(totals.objects, 3000 + totals.log_entries);
    }
}

pub async fn a_restore_overwrites_nothing_and_refuses_another_state_of_a_thread(
    backing: &impl Backing,
) {
    let store = backing.open().await;
    let (token, thread) = (create(&*store, "token/a").await, create(&*store, "thread/A").await);
    create(&*store, "lost").await;
    let file = save(&*store).await;
    let deletes = vec!["lost".into()];
    let changes = pb::CommitRequest { deletes, ..writing([write("token/a", token, value(1))]) };
    store.commit(changes).await.unwrap();

    assert_eq!(load(&*store, &file, Restoring::Check).await.unwrap().present_refs, 2);
    assert_eq!(store.get_ref("lost".into()).await.unwrap(), None);
    for present in [2, 3] {
        assert_eq!(load(&*store, &file, Restoring::Write).await.unwrap().present_refs, present);
    }
    assert_eq!(get(&*store, "token/a").await.value, value(1));

    store.commit(writing([write("thread/A", thread, value(1))])).await.unwrap();
    let refused = load(&*store, &file, Restoring::Check).await;
    assert!(matches!(refused, Err(StoreError::Diverged(name)) if name == "thread A"));
}

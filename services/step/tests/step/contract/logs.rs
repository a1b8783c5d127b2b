use threadle_proto::pb::{self, Log};

use super::{Backing, append, appending, create, get, in_time, value};

pub async fn entries_are_numbered_within_their_log_and_read_in_pages(backing: &impl Backing) {
    let store = backing.open().await;
    let version = create(&*store, "a").await;
    create(&*store, "b").await;
    let appends = (1..=1200).flat_map(|number| {
        [append("a", Log::Events, value(number)), append("b", Log::Events, value(0))]
    });
    store.commit(appending(appends.chain([append("a", Log::Inbox, value(7))]))).await.unwrap();
    assert_eq!(
        get(&*store, "a").await.state,
        Some(pb::RefState { version, events: 1200, inbox: 1 })
    );

    let mut read = Vec::new();
    while let page = store.read_log("a".into(), Log::Events, read.len() as u64).await.unwrap()
        && !page.is_empty()
    {
        assert!(page.len() < 1200);
        read.extend(page);
    }
    assert!(
        read.into_iter().eq((1..=1200).map(|number| pb::LogEntry { number, value: value(number) }))
    );
    let inbox = store.read_log("a".into(), Log::Inbox, 0).await.unwrap();
    assert_eq!(inbox, [pb::LogEntry { number: 1, value: value(7) }]);
    assert_eq!(store.read_log("a".into(), Log::Events, u64::MAX).await.unwrap(), []);
}

pub async fn drafts_follow_the_last_event_and_the_next_one_clears_them(backing: &impl Backing) {
    let store = backing.open().await;
    create(&*store, "a").await;
    let draft = |text: &str| append("a", Log::Drafts, text.into());
    let event = || append("a", Log::Events, value(0));
    let tail = async |event, draft| {
        let tail = store.tail("a".into(), event, draft).await.unwrap().unwrap();
        let drafts = tail.drafts.into_iter().map(|it| String::from_utf8(it.value).unwrap());
        (tail.events.len(), drafts.collect::<String>())
    };
    store.commit(appending([event(), draft("one "), draft("two")])).await.unwrap();
    assert_eq!(tail(0, 0).await, (1, String::new()));
    assert_eq!(tail(1, 0).await, (0, "one two".into()));
    assert_eq!(tail(1, 1).await, (0, "two".into()));
    store.commit(appending([event()])).await.unwrap();
    assert_eq!(tail(2, 0).await, (0, String::new()));
    store.commit(appending([draft("three")])).await.unwrap();
    assert_eq!(tail(2, 0).await, (0, "three".into()));
}

pub async fn changes_are_announced_whichever_store_made_them(backing: &impl Backing) {
    let (store, other) = (backing.open().await, backing.open().await);
    for (name, writer) in [("ours", &store), ("theirs", &other)] {
        create(&**writer, name).await;
        let (mut log, mut mail) = (store.feed().log(name), store.feed().mail());
        for kind in [Log::Events, Log::Drafts] {
            writer.commit(appending([append(name, kind, value(0))])).await.unwrap();
            in_time(log.raised()).await;
        }
        writer.commit(appending([append(name, Log::Inbox, value(0))])).await.unwrap();
        assert_eq!(in_time(mail.recv()).await.unwrap(), name);
        let deletes = vec![name.into()];
        writer.commit(pb::CommitRequest { deletes, ..Default::default() }).await.unwrap();
        in_time(log.raised()).await;
        assert_eq!(in_time(mail.recv()).await.unwrap(), name);
    }
}

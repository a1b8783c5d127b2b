use threadle_proto::pb;
use threadle_record::{Object, ObjectId, Step, canonical};

use super::{Backing, get, names, text, value, write, writing};

pub async fn refs_are_listed_by_prefix_in_order_and_by_labels_newest_first(backing: &impl Backing) {
    let store = backing.open().await;
    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let labelled = |name, version, labels| pb::RefWrite {
        labels: Some(pb::Labels { labels: words(labels) }),
        ..write(name, version, value(0))
    };
    let all = [
        ("t/b", "x y"),
        ("t/\u{10ffff}", "x"),
        ("t/B", "y"),
        ("t/a\0z", "x y"),
        ("t0", ""),
        ("t%", ""),
    ];
    let states =
        store.commit(writing(all.map(|(name, labels)| labelled(name, 0, labels)))).await.unwrap();

    let by_prefix = async |prefix: &str, after: &str, page_size| {
        let (prefix, after_name) = (prefix.into(), after.into());
        let request = pb::ListRefsRequest { prefix, after_name, page_size, ..Default::default() };
        store.list_refs(request).await.unwrap()
    };
    assert_eq!(names(&by_prefix("t/", "", 0).await), ["t/B", "t/a\0z", "t/b", "t/\u{10ffff}"]);
    assert_eq!(names(&by_prefix("t/", "t/B", 2).await), ["t/a\0z", "t/b"]);
    assert_eq!(names(&by_prefix("t%", "", 0).await), ["t%"]);

    let by_labels = async |labels, before_position| {
        let request =
            pb::ListRefsRequest { labels: words(labels), before_position, ..Default::default() };
        store.list_refs(request).await.unwrap()
    };
    assert_eq!(names(&by_labels("y x", 0).await), ["t/a\0z", "t/b"]);
    let position = get(&*store, "t/a\0z").await.position;
    assert_eq!(names(&by_labels("x", position).await), ["t/\u{10ffff}", "t/b"]);
    let changes =
        [labelled("t/b", states[0].version, "y"), write("t/B", states[2].version, value(1))];
    store.commit(writing(changes)).await.unwrap();
    assert_eq!(names(&by_labels("x", 0).await), ["t/a\0z", "t/\u{10ffff}"]);
    assert_eq!(names(&by_labels("y", 0).await), ["t/a\0z", "t/B", "t/b"]);
}

pub async fn objects_are_found_by_prefix_and_followed_in_chains(backing: &impl Backing) {
    let store = backing.open().await;
    let (origin, record) = text("origin");
    let (mut objects, mut steps) = (vec![record], Vec::<ObjectId>::new());
    for number in 1..=200 {
        let step = Step { origin, number, parent: steps.last().copied(), ..Step::default() };
        let record = canonical::encode(&Object::Step(Box::new(step)));
        steps.push(ObjectId::of(&record));
        objects.push(record);
    }
    store.commit(pb::CommitRequest { objects, ..Default::default() }).await.unwrap();

    for (id, length) in steps.iter().zip([1, 2, 3, 12, 13, 14, 52].into_iter().cycle()) {
        let prefix = &id.to_string()[..length];
        let matching: Vec<_> =
            steps.iter().filter(|it| it.to_string().starts_with(prefix)).collect();
        let found = store.find(prefix.parse().unwrap(), true).await.unwrap();
        assert_eq!(found.len(), matching.len().min(2), "{prefix}");
        assert!(found.iter().all(|id| matching.contains(&id)));
    }
    let whole = || origin.to_string().parse().unwrap();
    assert_eq!(store.find(whole(), true).await.unwrap(), []);
    assert_eq!(store.find(whole(), false).await.unwrap(), [origin]);

    for (count, length) in [(3, 3), (1000, 200)] {
        let chain = store.chain(steps[199], Object::parent, count).await.unwrap();
        assert!(chain.iter().map(|(id, _)| id).eq(steps.iter().rev().take(length)));
    }
}

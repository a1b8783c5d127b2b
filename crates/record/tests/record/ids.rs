use proptest::prelude::*;
use threadle_record::{IdPrefix, ObjectId, ThreadId, TurnId};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_id_is_read_back_in_either_case_and_sorts_as_its_text_does(one: [u8; 32], other: [u8; 32]) {
        let (one, other) = (ObjectId(one), ObjectId(other));
        prop_assert_eq!(format!(" {one}\n").to_lowercase().parse(), Ok(one));
        prop_assert_eq!(one.cmp(&other), one.to_string().cmp(&other.to_string()));
    }

    #[test]
    fn the_keys_of_a_prefix_hold_its_ids_and_no_others(bytes: [u8; 32], length in 1..=52_usize, bit in 0..64_usize) {
        let id = ObjectId(bytes);
        let prefix: IdPrefix = id.to_string()[..length].to_lowercase().parse().unwrap();
        prop_assert!(prefix.matches(&id) && prefix.keys().contains(&id.key()));
        let mut near = id;
        near.0[bit / 8] ^= 1 << (bit % 8);
        prop_assert_eq!(prefix.keys().contains(&near.key()), prefix.matches(&near));
    }

    #[test]
    fn text_with_a_symbol_outside_the_alphabet_is_no_id(text in "[0-9A-H]{0,30}[^0-9A-HJKMNP-TV-Za-hjkmnp-tv-z\\s][0-9A-H]{0,30}") {
        prop_assert!(text.parse::<IdPrefix>().is_err() && text.parse::<ObjectId>().is_err());
    }

    #[test]
    fn a_derived_id_depends_on_its_kind_and_on_where_its_parts_are_cut(bytes in prop::collection::vec(any::<u8>(), 1..20)) {
        let (head, tail) = bytes.split_at(1);
        prop_assert_ne!(ThreadId::derive(&[head, tail]), ThreadId::derive(&[&[], &bytes]));
        prop_assert_ne!(ThreadId::derive(&[&bytes]).0, TurnId::derive(&[&bytes]).0);
    }
}

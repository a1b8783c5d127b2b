//! A step of the first format, spelled out byte by byte. `FIELDS` must never be changed.

use threadle_record::{
    Field, Message, Object, ObjectId, Part, Quote, RoleSession, Speaker, Step, ThreadId, Usage,
    canonical,
};

const ORIGIN: [u8; 32] = [0xaa; 32];
const PREVIOUS: [u8; 32] = [0xbb; 32];
const PARENT: [u8; 32] = [0xcc; 32];

const FIELDS: [&[u8]; 21] = [
    &[0x11; 15],                      // thread
    &[0],                             // origin: link 0
    &[1, 1],                          // previous: link 1
    &[0],                             // revises: none
    &[0xac, 0x02],                    // number: 300
    b"\x06writer",                    // role
    b"\x05model",                     // agent
    &[1, 2],                          // parent: link 2
    &[2],                             // turns
    &[1],                             // session_began
    b"\x01\x05\x01r\x01\x04\x05\x06", // others: one, of five fields
    b"\x02/w",                        // cwd
    b"\x03abc",                       // git_commit
    &[3, 10, 5, 1],                   // usage
    &[3, 30, 15, 2],                  // total_usage
    &[0x80, 0x80, 0x01],              // completed_at: 16,384
    &[9],                             // duration
    b"\x04done",                      // status
    b"\x02{}",                        // output
    // messages: the assistant's, with a text and a quote of two bytes of this step's own body
    b"\x01\x03\x01\x02\x00\x02Hi\x01\x03\x00\x00\x02\x00",
    b"\x02\xc3\xa9", // body
];

fn step() -> Object {
    let quote = Part::Quote(Quote { source: None, field: Field::Body, length: 2 });
    Object::Step(Box::new(Step {
        thread: ThreadId([0x11; 15]),
        origin: ObjectId(ORIGIN),
        previous: Some(ObjectId(PREVIOUS)),
        number: 300,
        role: "writer".into(),
        agent: "model".into(),
        parent: Some(ObjectId(PARENT)),
        turns: 2,
        session_began: 1,
        others: vec![RoleSession {
            role: "r".into(),
            tip: ObjectId(PREVIOUS),
            number: 4,
            turns: 5,
            began: 6,
        }],
        cwd: "/w".into(),
        git_commit: "abc".into(),
        usage: Usage { input_tokens: 10, output_tokens: 5, cached_tokens: 1 },
        total_usage: Usage { input_tokens: 30, output_tokens: 15, cached_tokens: 2 },
        completed_at: 1 << 14,
        duration: 9,
        status: "done".into(),
        output: "{}".into(),
        messages: vec![Message::of(Speaker::Assistant, vec![Part::Text("Hi".into()), quote])],
        body: "é".into(),
        ..Step::default()
    }))
}

#[test]
fn a_step_of_the_first_format_reads_as_it_always_did() {
    // Three links, the tag of a step, and its number of fields.
    let record = [&[3][..], &ORIGIN, &PREVIOUS, &PARENT, &[3, 21], &FIELDS.concat()].concat();
    assert_eq!(canonical::decode(&record), Ok(step()));
}

#[test]
fn a_step_is_written_in_the_first_format_with_new_fields_last() {
    let record = canonical::encode(&step());
    let (links, rest) = canonical::split(&record).unwrap();
    assert_eq!(links, [&[3][..], &ORIGIN, &PREVIOUS, &PARENT].concat());
    // A message has since gained a fourth field, its time.
    let mut fields = FIELDS;
    fields[19] = b"\x01\x04\x01\x02\x00\x02Hi\x01\x03\x00\x00\x02\x00\x00";
    assert_eq!(rest, [&[3, 21][..], &fields.concat()].concat());
}

#[test]
fn an_id_is_the_blake3_hash_in_crockfords_base_32() {
    // BLAKE3 of no bytes is af1349b9f5f9a1a6a0404dea36dcc949…
    assert!(ObjectId::of(b"").to_string().starts_with("NW9MKEFNZ6GTD8209QN3DQ69"));
}

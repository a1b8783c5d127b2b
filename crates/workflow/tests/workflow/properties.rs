use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::routing::rehearse;
use crate::templates::try_render;
use crate::{VALID, parse};

const YAML: &[&str] = &[
    "\n",
    "  ",
    "\t",
    ": ",
    "- ",
    "#",
    "'",
    "\"",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a ",
    "*a",
    "<<: ",
    "!include ",
    "!!str ",
    "|\n",
    "---\n",
    "? ",
    "~",
    "$END",
    "_",
    "x-",
    "é",
    "\0",
    "\r",
    "\u{feff}",
];
const VALUES: &[&str] = &[
    "n",
    "title",
    "list",
    "people",
    "people[0]",
    "list[n]",
    "absent",
    "_body",
    "''",
    "'é'",
    "-1",
    "0",
    "2.5",
    "empty",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999999999999",
];
const FILTERS: &[&str] = &[
    "slice",
    "truncate",
    "truncatewords",
    "split",
    "join",
    "sort",
    "map",
    "where",
    "replace",
    "round",
    "modulo",
    "times",
    "divided_by",
    "concat",
    "default",
];
const LIQUID: &[&str] = &[
    "{{",
    "}}",
    "{%",
    "%}",
    "-",
    " ",
    "if ",
    "n",
    "'",
    "\\",
    "|",
    "[",
    "(",
    "..",
    ".",
    "é",
    "{% if n %}",
    "{% else %}",
    "{% endif %}",
    "{% raw %}",
    "{% endraw %}",
    "{% for i in list %}",
    "{% endfor %}",
    "{% case n %}",
    "{% when 7 %}",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_valid_or_has_faults_on_its_lines(edits in prop::collection::vec((any::<Index>(), 0..6_usize, select(YAML)), 1..4)) {
        let mut chars: Vec<char> = VALID.chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(chars.len() - removed);
            chars.splice(at..at + removed, piece.chars());
        }
        let text = String::from_iter(chars);
        match parse(&text) {
            Ok(workflow) => prop_assert!(workflow.edges().all(|(.., to)| to == "$END" || workflow.role(to).is_some())),
            Err(faults) => {
                let lines = 1..=text.split(['\n', '\r']).count() as u32 + 1;
                prop_assert!(!faults.0.is_empty() && faults.0.iter().all(|fault| lines.contains(&fault.line)), "{}", faults);
            }
        }
    }

    #[test]
    fn any_graph_that_can_end_ends_by_rotation(extra in prop::collection::vec(prop::collection::vec(0..5_usize, 0..3), 5)) {
        let mut workflow = json!({"name": "w", "roles": {}, "graph": {"$START": {"new": {"role": "r0", "prompt": "x"}}}});
        for (role, mut targets) in extra.into_iter().enumerate() {
            targets.push(role + 1);
            let name = |index| if index == 5 { "$END".to_owned() } else { format!("r{index}") };
            let variants: Value = (0..targets.len()).map(|s| json!({"properties": {"$status": {"const": format!("s{s}")}}})).collect();
            workflow["roles"][name(role)] = json!({"frontmatter": {"oneOf": variants}});
            workflow["graph"][name(role)] = targets.iter().enumerate().map(|(s, &to)| (format!("s{s}"), json!({"role": name(to), "prompt": "x"}))).collect();
        }
        let workflow = parse(&workflow.to_string()).unwrap();
        prop_assert_eq!(rehearse(&workflow).pop(), Some("r4"));
    }

    #[test]
    fn any_template_is_a_fault_or_renders_within_the_limit(
        pieces in prop::collection::vec(select(LIQUID), 0..4),
        values in prop::collection::vec(select(VALUES), 2..4),
        filter in select(FILTERS),
    ) {
        for template in [pieces.concat(), format!("{{{{ {} | {filter}: {} }}}}", values[0], values[1..].join(", "))] {
            match try_render(&template, 40) {
                Ok(rendered) => prop_assert!(rendered.map_or(0, |text| text.len()) <= 40),
                Err(fault) => prop_assert!(fault.starts_with("w.yaml:19: "), "{}", fault),
            }
        }
    }
}

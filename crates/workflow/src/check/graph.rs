//! Checks `graph` against the roles: edges, their templates, and what can be reached.

use std::collections::{HashMap, HashSet};

use threadle_reply::yaml::{Kind, Node};
use threadle_reply::{BODY, STATUS, SUSPEND};

use super::keys::{self, Keys};
use super::roles::{Declared, NO_DEFAULT_STATUS};
use crate::fault::{Report, listed, quoted};
use crate::template::Template;
use crate::{END, Edge, NEW, RESUME, Role, START};

const KEYS: &[&str] = &["role", "prompt", "location"];
const SUSPEND_HINT: &str = "any role can suspend its thread by replying `$status: $SUSPEND`";

/// Returns the edges that are sound. Without `roles`, only their own form can be checked.
pub(super) fn check<'a>(
    node: &'a Node,
    roles: Option<&'a [Declared<'a>]>,
    report: &mut Report,
) -> Option<Vec<Edge>> {
    let origins =
        keys::mapping(node, "`graph`", report)?.filter(|(name, ..)| !keys::is_extension(name));
    let declared = roles.unwrap_or_default();
    let index = declared.iter().enumerate().map(|(index, role)| (role.name, index)).collect();
    let mut graph =
        Graph { roles, index, report, edges: Vec::new(), links: Vec::new(), has_gaps: false };
    let mut described = HashSet::new();
    for (from, key, statuses) in origins {
        described.insert(from);
        graph.origin(from, key, statuses);
    }
    let has_start = described.contains(START);
    if !has_start {
        graph.report.add(node, "`graph` has no `$START`");
    }
    let reached = reachable(START, graph.links.iter().copied());
    for role in declared {
        let name = quoted(role.name);
        if has_start && !graph.has_gaps && !reached.contains(role.name) {
            graph.report.add(
                role.key,
                format!("role {name} is unreachable: no edges lead to it from `$START`"),
            );
        }
        if !described.contains(role.name) {
            let statuses =
                role.role.as_ref().map(|role| format!(" for {}", listed(role.schema.statuses())));
            graph.report.add(
                role.key,
                format!("role {name} has no edge in `graph`{}", statuses.unwrap_or_default()),
            );
        }
    }
    Some(graph.edges)
}

struct Graph<'a, 'r> {
    roles: Option<&'a [Declared<'a>]>,
    index: HashMap<&'a str, usize>,
    report: &'r mut Report,
    edges: Vec<Edge>,
    /// Every origin and target that was written, sound or not.
    links: Vec<(&'a str, &'a str)>,
    /// Whether some target could not be read, so that any role may be reachable.
    has_gaps: bool,
}

impl<'a> Graph<'a, '_> {
    fn origin(&mut self, from: &'a str, key: &Node, node: &'a Node) {
        let role = match from {
            START => None,
            END => return self.report.add(key, "`$END` cannot have edges"),
            SUSPEND => {
                return self
                    .report
                    .add(key, format!("`$SUSPEND` cannot have edges; {SUSPEND_HINT}"));
            }
            _ => self.role(from, key, START).and_then(|index| self.roles?[index].role.as_ref()),
        };
        let Some(entries) = keys::mapping(node, &quoted(&format!("graph.{from}")), self.report)
        else {
            self.has_gaps = true;
            return;
        };
        let statuses: Option<Vec<_>> = match from {
            START => Some(vec![NEW, RESUME]),
            _ => role.map(|role| role.schema.statuses().collect()),
        };
        let mut unmatched: HashSet<_> = statuses.iter().flatten().copied().collect();
        for (status, key, node) in entries {
            let is_declared = unmatched.remove(status);
            if status == "_" {
                self.report.add(key, NO_DEFAULT_STATUS);
            } else if !is_declared && keys::is_extension(status) {
                continue;
            } else if let Some(statuses) = statuses.as_ref().filter(|_| !is_declared) {
                let hint = match self.report.suggestion(status, statuses.iter().copied()) {
                    _ if status == SUSPEND => format!("; {SUSPEND_HINT}, which needs no edge"),
                    hint => hint.unwrap_or_else(|| {
                        format!("; it has {}", listed(statuses.iter().copied()))
                    }),
                };
                self.report
                    .add(key, format!("{} has no status {}{hint}", quoted(from), quoted(status)));
            }
            let fields = if from == START {
                Some(vec![STATUS])
            } else {
                role.and_then(|role| role.schema.fields(status))
            };
            let edge = self.edge(from, status, key, node, fields.as_deref());
            self.edges.extend(edge);
        }
        let needs_edge =
            |status: &&str| unmatched.contains(status) && (from, *status) != (START, RESUME);
        for status in statuses.into_iter().flatten().filter(needs_edge) {
            self.report.add(
                key,
                format!("{} has no edge for its status {}", quoted(from), quoted(status)),
            );
        }
    }

    fn edge(
        &mut self,
        from: &'a str,
        status: &str,
        key: &'a Node,
        node: &'a Node,
        fields: Option<&[&str]>,
    ) -> Option<Edge> {
        let name = quoted(&format!("{from}.{status}"));
        let keys = Keys::check(node, key, format!("edge {name}"), KEYS, self.report);
        let target = keys.as_ref().and_then(|keys| keys.required_text("role", self.report));
        self.has_gaps |= target.is_none();
        let keys = keys?;
        let prompt = keys
            .required_text("prompt", self.report)
            .and_then(|(node, _)| self.template(node, &name, fields));
        let location = keys
            .text("location", self.report)
            .and_then(|(node, _)| self.template(node, &name, fields));
        let (node, target) = target?;
        self.links.push((from, target));
        let to = match target {
            END => None,
            START | SUSPEND => {
                let hint =
                    if target == START { "name the role to go back to" } else { SUSPEND_HINT };
                self.report.add(node, format!("`{target}` cannot be a target; {hint}"));
                return None;
            }
            _ => Some(self.role(target, node, END)?),
        };
        Some(Edge {
            from: from.to_owned(),
            status: status.to_owned(),
            to,
            prompt: prompt?,
            location,
        })
    }

    /// The position of the role `name`. `reserved` is the other name that could stand here.
    fn role(&mut self, name: &str, at: &Node, reserved: &str) -> Option<usize> {
        let (roles, found) = (self.roles?, self.index.get(name).copied());
        if found.is_none() {
            let known = || roles.iter().map(|role| role.name).chain([reserved]);
            let hint = self
                .report
                .suggestion(name, known())
                .unwrap_or_else(|| format!("; expected {}", listed(known())));
            self.report.add(at, format!("unknown role {}{hint}", quoted(name)));
        }
        found
    }

    fn template(&mut self, node: &Node, edge: &str, fields: Option<&[&str]>) -> Option<Template> {
        // In other styles a line of the template is not a line of the file.
        let line = |offset: u32| {
            node.line + if matches!(*node.kind, Kind::Literal(_)) { offset } else { 0 }
        };
        let (template, inputs) = Template::parse(node.text()?)
            .map_err(|error| {
                self.report.add_at(
                    node.file,
                    line(error.line),
                    format!("the template of {edge} does not parse: {}", error.message),
                );
            })
            .ok()?;
        let Some(fields) = fields else { return Some(template) };
        let known = || fields.iter().copied().chain([BODY]);
        let declared: HashSet<_> = known().collect();
        for (name, offset) in inputs.into_iter().filter(|(name, _)| !declared.contains(name)) {
            let hint = self
                .report
                .suggestion(name, known())
                .unwrap_or_else(|| format!("; it has {}", listed(known())));
            let message =
                format!("the template uses {}, which {edge} does not declare{hint}", quoted(name));
            self.report.add_at(node.file, line(offset), message);
        }
        Some(template)
    }
}

/// Narrows each role's `ending_statuses` to those after which `$END` can be reached, if any can.
pub(super) fn keep_ending_statuses(roles: &mut [Role], edges: &[Edge]) {
    let target = |edge: &Edge| edge.to.map_or(END, |index| roles[index].name.as_str());
    let can_end = reachable(END, edges.iter().map(|edge| (target(edge), edge.from.as_str())));
    let mut ending = HashMap::<&str, HashSet<&str>>::new();
    for edge in edges.iter().filter(|edge| can_end.contains(target(edge))) {
        ending.entry(&edge.from).or_default().insert(&edge.status);
    }
    for role in roles {
        if let Some(statuses) = ending.get(role.name.as_str()) {
            role.ending_statuses.retain(|status| statuses.contains(status.as_str()));
        }
    }
}

fn reachable<'a>(
    start: &'a str,
    links: impl Iterator<Item = (&'a str, &'a str)>,
) -> HashSet<&'a str> {
    let mut next = HashMap::<_, Vec<_>>::new();
    links.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut reached, mut pending) = (HashSet::new(), vec![start]);
    while let Some(node) = pending.pop() {
        reached.insert(node);
        pending.extend(next.remove(node).unwrap_or_default());
    }
    reached
}

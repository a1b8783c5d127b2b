//! Lays a workflow out as one column of roles, and marks the path that a thread took.
//!
//! An edge to the next row goes straight down. Any other leaves on the right, by a port of its own
//! that bears its label, and joins the lane that leads into its target. So no line crosses a role.

use std::collections::{BTreeMap, HashMap, HashSet};

use threadle_client::pb;

use crate::pages::show;

const START: &str = "$START";
const END: &str = "$END";
/// Of a larger workflow, only the roles on the path are drawn.
const MOST_ROLES: usize = 40;

pub const NODE_WIDTH: usize = 132;
const NODE_HEIGHT: usize = 34;
const ROW_GAP: usize = 32;
const PORT_GAP: usize = 16;
const LANE_GAP: usize = 12;
const LETTER_WIDTH: usize = 7;
const LABEL_LETTERS: usize = 16;

pub struct Graph {
    pub width: usize,
    pub height: usize,
    pub nodes: Vec<Node>,
    /// Those that were taken come last, to be drawn on top.
    pub lines: Vec<Line>,
    /// How many steps the path covers, if that is not all of them.
    pub partial: Option<usize>,
}

pub struct Node {
    pub name: String,
    pub description: String,
    /// Its classes.
    pub look: String,
    pub visits: usize,
    pub y: usize,
    pub height: usize,
}

pub struct Line {
    pub path: String,
    pub label: String,
    pub title: String,
    pub label_at: (usize, usize),
    pub is_taken: bool,
}

/// Every edge from one row to another.
#[derive(Default)]
struct Link<'a> {
    statuses: Vec<&'a str>,
    is_taken: bool,
}

impl Link<'_> {
    fn label(&self) -> String {
        show::clip(&self.statuses.join(", "), LABEL_LETTERS).into_owned()
    }
}

impl Graph {
    /// `path` is the thread's latest steps, oldest first.
    pub fn of(workflow: &pb::Workflow, path: &[pb::Step], thread: &pb::Thread) -> Self {
        let mut visits = HashMap::<&str, usize>::new();
        path.iter().for_each(|step| *visits.entry(&step.role).or_default() += 1);
        let mut rows = order(&workflow.edges);
        if rows.len() > MOST_ROLES {
            rows.retain(|&it| {
                [START, END, &thread.next_role].contains(&it) || visits.contains_key(it)
            });
        }
        let links = links(workflow, &rows, path);

        // The ports on the right of each row: first its lane's, if it has one, then its edges'.
        let sideways: Vec<_> = links.keys().copied().filter(|(from, to)| from + 1 != *to).collect();
        let mut ports = vec![Vec::new(); rows.len()];
        sideways.iter().for_each(|&(_, to)| ports[to] = vec![None]);
        sideways.iter().for_each(|&(from, to)| ports[from].push(Some(to)));

        let descriptions: HashMap<_, _> =
            workflow.roles.iter().map(|role| (role.name.as_str(), &role.description)).collect();
        let (mut nodes, mut y) = (Vec::new(), 0);
        for (&name, ports) in rows.iter().zip(&ports) {
            let height = NODE_HEIGHT.max(ports.len() * PORT_GAP + 6);
            let visits = visits.get(name).copied().unwrap_or(0);
            nodes.push(Node {
                name: name.replace(START, "start").replace(END, "end"),
                description: descriptions.get(name).map(|&it| it.clone()).unwrap_or_default(),
                look: look(name, visits, thread),
                visits,
                y,
                height,
            });
            y += height + ROW_GAP;
        }

        let port_y = |row: usize, port| {
            let index = ports[row].iter().position(|&it| it == port).unwrap_or(0);
            nodes[row].y
                + (nodes[row].height + (2 * index + 1) * PORT_GAP - ports[row].len() * PORT_GAP) / 2
        };
        let letters = sideways.iter().map(|key| links[key].label().chars().count()).max();
        let first_lane = NODE_WIDTH + 22 + letters.unwrap_or(0) * LETTER_WIDTH;
        let (lanes, mut lines, mut width) = (lanes(&sideways), Vec::new(), NODE_WIDTH);
        for (&(from, to), link) in &links {
            let label = link.label();
            let (path, label_at) = if from + 1 == to {
                let (x, top) = (NODE_WIDTH / 2, nodes[from].y + nodes[from].height);
                width = width.max(x + 8 + label.chars().count() * LETTER_WIDTH);
                (format!("M{x} {top}v{}", ROW_GAP - 2), (x + 8, top + ROW_GAP / 2 + 2))
            } else {
                let (x, out) = (first_lane + lanes[&to] * LANE_GAP, port_y(from, Some(to)));
                width = width.max(x);
                (detour(out, x, port_y(to, None)), (NODE_WIDTH + 10, out - 4))
            };
            let title = link.statuses.join(", ");
            lines.push(Line { path, label, title, label_at, is_taken: link.is_taken });
        }
        lines.sort_by_key(|line| line.is_taken);
        let partial = path.first().filter(|step| step.number > 1).map(|_| path.len());
        Self { width, height: y - ROW_GAP, nodes, lines, partial }
    }
}

fn look(name: &str, visits: usize, thread: &pb::Thread) -> String {
    let is_reached = match name {
        START => true,
        END => thread.state() == pb::ThreadState::Ended,
        _ => visits > 0,
    };
    let kind = if name == START || name == END { "terminal".to_owned() } else { show::hue(name) };
    let next = match thread.state() {
        _ if thread.next_role != name => "",
        pb::ThreadState::Running => " next working",
        _ => " next",
    };
    format!("{kind}{}{next}", if is_reached { " reached" } else { "" })
}

/// From a port at height `out`, along the lane at `x`, and into a port at height `into`.
fn detour(out: usize, x: usize, into: usize) -> String {
    const RADIUS: isize = 6;
    let bend = if into > out { RADIUS } else { -RADIUS };
    let (turn, back) = (x as isize - RADIUS, into as isize - bend);
    let end = NODE_WIDTH + 2;
    format!(
        "M{NODE_WIDTH} {out}H{turn}q{RADIUS} 0 {RADIUS} {bend}V{back}q0 {bend} -{RADIUS} {bend}H{end}"
    )
}

/// The start, then the roles so that only a loop's edge points back, then the end.
fn order(edges: &[pb::WorkflowEdge]) -> Vec<&str> {
    let mut targets = HashMap::<&str, Vec<&str>>::new();
    edges.iter().rev().for_each(|edge| targets.entry(&edge.from).or_default().push(&edge.to));
    let (mut seen, mut stack, mut rows) = (HashSet::from([START, END]), vec![START], vec![END]);
    while let Some(&name) = stack.last() {
        match targets.get_mut(name).and_then(Vec::pop) {
            Some(target) if seen.insert(target) => stack.push(target),
            Some(_) => {}
            None => rows.extend(stack.pop()),
        }
    }
    rows.reverse();
    rows
}

fn links<'a>(
    workflow: &'a pb::Workflow,
    rows: &[&str],
    path: &[pb::Step],
) -> BTreeMap<(usize, usize), Link<'a>> {
    let edges = workflow.edges.iter();
    let ending: HashSet<_> = edges
        .clone()
        .filter(|edge| edge.to == END)
        .map(|edge| (&edge.from, &edge.status))
        .collect();
    let mut taken: HashSet<_> =
        path.iter().map(|it| (it.role.as_str(), it.status.as_str())).collect();
    taken.insert((START, "new"));
    // A step after one that ended the thread shows that it was resumed.
    if path.iter().rev().skip(1).any(|step| ending.contains(&(&step.role, &step.status))) {
        taken.insert((START, "resume"));
    }
    let row_of: HashMap<_, _> = rows.iter().enumerate().map(|(row, &name)| (name, row)).collect();
    let mut links = BTreeMap::<_, Link<'a>>::new();
    for edge in edges {
        if let (Some(&from), Some(&to)) = (row_of.get(&*edge.from), row_of.get(&*edge.to)) {
            let link = links.entry((from, to)).or_default();
            link.statuses.push(&edge.status);
            link.is_taken |= taken.contains(&(&*edge.from, &*edge.status));
        }
    }
    links
}

/// A lane for each target, outside those of the shorter ones that share a row with it.
fn lanes(links: &[(usize, usize)]) -> HashMap<usize, usize> {
    let mut spans = BTreeMap::new();
    for &(from, to) in links {
        let (top, bottom) = spans.entry(to).or_insert((to, to));
        (*top, *bottom) = (from.min(*top), from.max(*bottom));
    }
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|(_, (top, bottom))| bottom - top);
    let (mut used, mut lanes) = (HashMap::<usize, usize>::new(), HashMap::new());
    for (target, (top, bottom)) in spans {
        let lane = (top..=bottom).filter_map(|row| used.get(&row).copied()).max().unwrap_or(0);
        used.extend((top..=bottom).map(|row| (row, lane + 1)));
        lanes.insert(target, lane);
    }
    lanes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(edges: &[(&str, &str, &str)], path: &[(&str, &str)]) -> Graph {
        let edge = |&(from, status, to): &(&str, &str, &str)| pb::WorkflowEdge {
            from: from.into(),
            status: status.into(),
            to: to.into(),
        };
        let step = |&(role, status): &(&str, &str)| pb::Step {
            role: role.into(),
            status: status.into(),
            ..Default::default()
        };
        let workflow =
            pb::Workflow { edges: edges.iter().map(edge).collect(), ..Default::default() };
        Graph::of(&workflow, &path.iter().map(step).collect::<Vec<_>>(), &pb::Thread::default())
    }

    fn taken(graph: &Graph) -> Vec<&str> {
        graph.lines.iter().filter(|line| line.is_taken).map(|line| line.label.as_str()).collect()
    }

    const REVIEW: [(&str, &str, &str); 6] = [
        ("check", "good", END),
        ("check", "bad", "write"),
        ("check", "unsure", "check"),
        ("write", "done", "check"),
        (START, "new", "write"),
        (START, "resume", "check"),
    ];

    #[test]
    fn roles_are_in_the_order_of_the_work_and_only_the_edges_taken_are_marked() {
        let graph = draw(&REVIEW, &[("write", "done"), ("check", "bad"), ("write", "done")]);
        let nodes: Vec<_> = graph.nodes.iter().map(|node| (&*node.name, node.visits)).collect();
        assert_eq!(nodes, [("start", 0), ("write", 2), ("check", 1), ("end", 0)]);
        assert_eq!(taken(&graph), ["new", "done", "bad"]);
        assert_eq!(graph.lines.len(), 6);
    }

    #[test]
    fn a_step_after_the_end_marks_the_resume_edge() {
        assert!(!taken(&draw(&REVIEW, &[("check", "good")])).contains(&"resume"));
        assert!(taken(&draw(&REVIEW, &[("check", "good"), ("check", "good")])).contains(&"resume"));
    }

    #[test]
    fn of_a_huge_workflow_only_the_path_is_drawn() {
        let names: Vec<_> = (0..20_000).map(|number| format!("r{number}")).collect();
        let mut edges = vec![(START, "new", "r0")];
        edges.extend(names.windows(2).map(|pair| (&*pair[0], "done", &*pair[1])));
        assert_eq!(draw(&edges, &[("r0", "done"), ("r1", "done")]).nodes.len(), 4);
    }
}

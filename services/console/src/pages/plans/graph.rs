//! Lays a plan's tasks out in columns, each to the right of all that it needs. The items of a
//! `for_each` share one box.

use std::collections::HashMap;

use threadle_client::pb::{self, TaskState};

use crate::pages::show;

const MOST_NODES: usize = 120;
pub const NODE_WIDTH: usize = 176;
pub const NODE_HEIGHT: usize = 52;
const COLUMN: usize = NODE_WIDTH + 56;
const ROW: usize = NODE_HEIGHT + 20;

pub struct Graph {
    pub width: usize,
    pub height: usize,
    pub nodes: Vec<Node>,
    pub lines: Vec<Line>,
    /// How many tasks there was no room for.
    pub left_out: usize,
}

pub struct Node {
    pub name: String,
    pub detail: String,
    pub tone: &'static str,
    /// The thread of the task, or of its most urgent item.
    pub thread_id: String,
    pub x: usize,
    pub y: usize,
}

pub struct Line {
    pub path: String,
    /// The task that it comes from has finished.
    pub is_taken: bool,
}

/// Lower is more worth a look.
pub fn urgency(state: TaskState) -> u8 {
    match state {
        TaskState::Failed => 0,
        TaskState::Running => 1,
        TaskState::Waiting | TaskState::Unspecified => 2,
        TaskState::Cancelled => 3,
        TaskState::Finished => 4,
    }
}

/// The task's name, without an item's index.
fn stem(task: &pb::PlanTask) -> &str {
    task.name.split('[').next().unwrap_or_default()
}

impl Graph {
    pub fn of(tasks: &[pb::PlanTask]) -> Self {
        let mut groups: Vec<_> = tasks.chunk_by(|one, next| stem(one) == stem(next)).collect();
        let left_out = groups.len().saturating_sub(MOST_NODES);
        groups.truncate(MOST_NODES);
        let index: HashMap<_, _> =
            groups.iter().enumerate().map(|(index, items)| (stem(&items[0]), index)).collect();
        let mut edges = Vec::new();
        for (to, items) in groups.iter().enumerate() {
            // The parts of a goal's weak task hang from it.
            let needs = items[0].needs.iter().chain([&items[0].parent]);
            let sources = needs.filter_map(|name| index.get(name.as_str()).copied());
            edges.extend(sources.filter(|&from| from != to).map(|from| (from, to)));
        }

        let columns = columns(groups.len(), &edges);
        let mut heights = vec![0; columns.iter().max().map_or(0, |last| last + 1)];
        columns.iter().for_each(|&column| heights[column] += 1);
        let (tallest, mut placed) =
            (heights.iter().copied().max().unwrap_or(0), vec![0; heights.len()]);
        let mut nodes = Vec::new();
        for (items, &column) in groups.iter().zip(&columns) {
            let y = (tallest - heights[column]) * ROW / 2 + placed[column] * ROW;
            placed[column] += 1;
            nodes.push(node(items, column * COLUMN, y));
        }
        let line = |&(from, to): &(usize, usize)| Line {
            path: curve(&nodes[from], &nodes[to]),
            is_taken: groups[from].iter().all(|item| item.state() == TaskState::Finished),
        };
        Self {
            width: (heights.len() * COLUMN + NODE_WIDTH).saturating_sub(COLUMN),
            height: (tallest * ROW + NODE_HEIGHT).saturating_sub(ROW),
            lines: edges.iter().map(line).collect(),
            nodes,
            left_out,
        }
    }
}

/// The length of the longest path to each node. A plan has no cycle, and one would not hang this.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut columns = vec![0; count];
    for _ in 0..count {
        let before = columns.clone();
        edges.iter().for_each(|&(from, to)| columns[to] = columns[to].max(columns[from] + 1));
        if columns == before {
            break;
        }
    }
    columns
}

fn node(items: &[pb::PlanTask], x: usize, y: usize) -> Node {
    let task = items.iter().min_by_key(|item| urgency(item.state())).unwrap_or(&items[0]);
    let (name, state) = (stem(task).to_owned(), task.state().as_str_name());
    let finished = items.iter().filter(|item| item.state() == TaskState::Finished).count();
    let detail = match task.agent.as_str() {
        _ if name != task.name => format!("{finished} of {} finished", items.len()),
        "" => show::word(state),
        agent => format!("{} · {agent}", show::word(state)),
    };
    Node { name, detail, tone: show::tone(state), thread_id: task.thread_id.clone(), x, y }
}

/// An edge that skips a column runs in the gap under its source's row, clear of the boxes there.
fn curve(from: &Node, to: &Node) -> String {
    const GAP: usize = COLUMN - NODE_WIDTH;
    let bend = |x: usize, y: usize, end_y: usize| {
        format!("C{0} {y} {0} {end_y} {1} {end_y}", x + GAP / 2, x + GAP - 2)
    };
    let (x, y, end_y) = (from.x + NODE_WIDTH, from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2);
    if to.x <= x + GAP {
        return format!("M{x} {y}{}", bend(x, y, end_y));
    }
    let (under, last) = (y + ROW / 2, to.x - GAP);
    format!("M{x} {y}{}H{last}{}", bend(x, y, under), bend(last, under, end_y))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_stands_right_of_all_that_it_needs_and_items_share_a_box() {
        let task = |name: &str, needs: &[&str], state: TaskState| pb::PlanTask {
            name: name.into(),
            needs: needs.iter().map(|&need| need.into()).collect(),
            state: state.into(),
            ..Default::default()
        };
        let graph = Graph::of(&[
            task("join", &["outline", "part"], TaskState::Waiting),
            task("part[0]", &["outline"], TaskState::Finished),
            task("part[1]", &[], TaskState::Failed),
            task("outline", &[], TaskState::Finished),
        ]);
        let nodes: Vec<_> =
            graph.nodes.iter().map(|it| (it.x / COLUMN, &*it.detail, it.tone)).collect();
        assert_eq!(
            nodes,
            [(2, "waiting", "calm"), (1, "1 of 2 finished", "bad"), (0, "finished", "good")]
        );
        assert_eq!(
            graph.lines.iter().map(|it| it.is_taken).collect::<Vec<_>>(),
            [true, false, true]
        );
    }
}

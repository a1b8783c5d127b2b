//! Checks what tasks say of each other: that the names exist, and that they form no cycle.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use threadle_reply::BODY;
use threadle_workflow::format::{listed, quoted};

use super::task::{Draft, Use};
use super::{Checker, Spec};

impl Checker<'_> {
    pub(super) fn graph(&mut self, drafts: Vec<Draft<'_>>) -> Option<Vec<Arc<Spec>>> {
        let index: HashMap<_, _> = drafts.iter().zip(0..).map(|(it, at)| (it.name, at)).collect();
        let needs: Vec<Vec<usize>> = drafts
            .iter()
            .map(|draft| {
                let mut seen = HashSet::new();
                let found = draft.uses.iter().filter_map(|it| self.resolve(it, &index, &drafts));
                found.filter(|&need| seen.insert(need)).collect()
            })
            .collect();
        for cycle in cycles(&needs) {
            let names = cycle.iter().chain(&cycle[..1]).map(|&task| drafts[task].name);
            let message = format!("these tasks need each other in a cycle: {}", listed(names));
            self.report.add(drafts[cycle[0]].key, message);
        }
        let names: Vec<_> = drafts.iter().map(|draft| draft.name).collect();
        let finish = |(draft, needs): (Draft<'_>, Vec<usize>)| {
            let needs = needs.into_iter().map(|need| names[need].to_owned()).collect();
            Some(Arc::new(Spec { needs, ..draft.spec? }))
        };
        drafts.into_iter().zip(needs).map(finish).collect()
    }

    fn resolve(
        &mut self,
        used: &Use<'_>,
        index: &HashMap<&str, usize>,
        drafts: &[Draft<'_>],
    ) -> Option<usize> {
        let name = quoted(&used.task);
        let Some(&position) = index.get(used.task.as_str()) else {
            let known = || drafts.iter().map(|draft| draft.name);
            let hint = self.report.suggestion(&used.task, known());
            let hint = hint.unwrap_or_else(|| format!("; the tasks are {}", listed(known())));
            self.report.add(used.at, format!("unknown task {name}{hint}"));
            return None;
        };
        if let (Some(field), Some(fields)) = (&used.field, &drafts[position].fields) {
            let known = || fields.iter().map(String::as_str).chain([BODY]);
            if field != "size" && !known().any(|known| known == field) {
                let hint = match fields.is_empty() {
                    true => format!("; it has no `output`, so its text is `tasks.{}`", used.task),
                    false => format!("; it has {}", listed(known())),
                };
                self.report.add(used.at, format!("{name} has no field {}{hint}", quoted(field)));
            }
        }
        Some(position)
    }
}

/// Cycles that share no task. There is one at least if the graph has any.
fn cycles(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut unmet: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut dependents = vec![Vec::new(); needs.len()];
    for (task, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&need| dependents[need].push(task));
    }
    let mut free: Vec<_> = (0..needs.len()).filter(|&task| unmet[task] == 0).collect();
    while let Some(task) = free.pop() {
        for &dependent in &dependents[task] {
            unmet[dependent] -= 1;
            free.extend((unmet[dependent] == 0).then_some(dependent));
        }
    }
    // Each task that is left needs another that is left, so following those must come round.
    let (mut visited, mut cycles) = (vec![false; needs.len()], Vec::new());
    for start in (0..needs.len()).filter(|&task| unmet[task] > 0) {
        let (mut path, mut task) = (Vec::new(), start);
        while !std::mem::replace(&mut visited[task], true) {
            path.push(task);
            task = needs[task].iter().copied().find(|&need| unmet[need] > 0).unwrap_or(task);
        }
        if let Some(first) = path.iter().position(|&earlier| earlier == task) {
            cycles.push(path.split_off(first));
        }
    }
    cycles
}

//! Finds what a template reads under one variable, so that names can be checked before it runs.

use super::expression::{Expression, Operand};
use super::{Part, Template};

impl Template {
    /// The keys that follow `variable` at each of its uses, as far as they are written out.
    pub fn paths(&self, variable: &str) -> Vec<Vec<&str>> {
        let mut finder = Finder { variable, paths: Vec::new() };
        finder.parts(&self.0);
        finder.paths
    }
}

struct Finder<'t, 'v> {
    variable: &'v str,
    paths: Vec<Vec<&'t str>>,
}

impl<'t> Finder<'t, '_> {
    fn parts(&mut self, parts: &'t [Part]) {
        for part in parts {
            match part {
                Part::Text(_) | Part::Break | Part::Continue => {}
                Part::Print(expression) | Part::Assign(_, expression) => {
                    self.expression(expression)
                }
                Part::Capture(_, body) => self.parts(body),
                Part::Branch(arms) => {
                    for (condition, body) in arms {
                        for test in condition.iter().flat_map(|condition| &condition.tests) {
                            self.operands([&test.left]);
                            self.operands(test.comparison.iter().map(|(_, right)| right));
                        }
                        self.parts(body);
                    }
                }
                Part::Case(subject, arms) => {
                    self.operands([subject]);
                    for (values, body) in arms {
                        self.operands(values);
                        self.parts(body);
                    }
                }
                Part::For(header) => {
                    self.operands([&header.over]);
                    self.operands(header.until.iter().chain(&header.limit).chain(&header.offset));
                    self.parts(&header.body);
                    self.parts(&header.otherwise);
                }
            }
        }
    }

    fn expression(&mut self, expression: &'t Expression) {
        self.operands([&expression.operand]);
        expression.filters.iter().for_each(|(_, arguments)| self.operands(arguments));
    }

    fn operands(&mut self, operands: impl IntoIterator<Item = &'t Operand>) {
        for operand in operands {
            let Operand::Path(name, steps) = operand else { continue };
            if name == self.variable {
                let keys = steps.iter().map_while(|step| match step {
                    Operand::Literal(key) => key.as_str(),
                    _ => None,
                });
                self.paths.push(keys.collect());
            }
            self.operands(steps.as_slice());
        }
    }
}

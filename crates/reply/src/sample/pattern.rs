//! Writes a short string that a regular expression matches.

use regex_syntax::hir::{Class, Hir, HirKind};

/// Bounds the work on nested repetitions such as `((a{999}){999}){999}`.
const MAX_STEPS: usize = 20_000;
const READABLE: &str = "abcdefghijklmnopqrstuvwxyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.";

/// A match, stretched to `least` characters if it can be. Each `nth` aims at a different one.
pub(super) fn example(pattern: &str, least: usize, nth: usize) -> Option<String> {
    let hir = regex_syntax::parse(pattern).ok()?;
    let write = |stretch: usize| {
        let mut writer = Writer { text: String::new(), stretch, nth, steps: 0 };
        writer.write(&hir).map(|()| writer.text)
    };
    write(least.saturating_sub(write(0)?.chars().count()))
}

struct Writer {
    text: String,
    /// Repetitions still to add beyond the fewest allowed.
    stretch: usize,
    /// Spent digit by digit on the choices that the pattern leaves open.
    nth: usize,
    steps: usize,
}

impl Writer {
    fn write(&mut self, hir: &Hir) -> Option<()> {
        self.steps += 1;
        match hir.kind() {
            _ if self.steps > MAX_STEPS => return None,
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(str::from_utf8(&literal.0).ok()?),
            HirKind::Class(Class::Bytes(_)) => return None,
            HirKind::Class(Class::Unicode(class)) => {
                let allowed =
                    |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let mut options: Vec<char> = READABLE.chars().filter(allowed).collect();
                if options.is_empty() {
                    options.push(
                        Some(' ')
                            .filter(allowed)
                            .or(class.iter().next().map(|range| range.start()))?,
                    );
                }
                let choice = self.choose(options.len());
                self.text.push(options[choice]);
            }
            HirKind::Repetition(repetition) => {
                let room = repetition.max.map_or(usize::MAX, |max| (max - repetition.min) as usize);
                let extra = self.stretch.min(room);
                self.stretch -= extra;
                (0..repetition.min as usize + extra)
                    .try_for_each(|_| self.write(&repetition.sub))?;
            }
            HirKind::Capture(capture) => self.write(&capture.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(options) => {
                let choice = self.choose(options.len());
                self.write(&options[choice])?;
            }
        }
        Some(())
    }

    fn choose(&mut self, options: usize) -> usize {
        let choice = self.nth % options;
        self.nth /= options;
        choice
    }
}

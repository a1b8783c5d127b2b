mod faults;
mod files;
mod properties;
mod routing;
mod templates;

use threadle_workflow::{Faults, Limits, Source, SourceFile, Workflow};

/// Tests name lines of this text by number.
const VALID: &str = "\
name: sample
roles:
  writer:
    goal: Write.
    frontmatter:
      properties:
        $status: { const: done }
        title: { type: string }
  judge:
    frontmatter:
      oneOf:
        - properties: { $status: { const: no }, why: {} }
        - properties: { $status: { const: yes } }
graph:
  $START:
    new: { role: writer, prompt: Begin. }
  writer:
    done: { role: judge, prompt: 'Judge {{ title }}.', location: ' {{ title }}' }
  judge:
    no: { role: writer, prompt: 'Again: {{ why }}' }
    yes: { role: $END, prompt: Over. }
";

fn parse_files(files: &[(&str, &str)]) -> Result<Workflow, Faults> {
    let files =
        files.iter().map(|&(path, text)| SourceFile { path: path.into(), text: text.into() });
    Workflow::parse(&Source { files: files.collect() }, &Limits::default())
}

fn parse(text: &str) -> Result<Workflow, Faults> {
    parse_files(&[("w.yaml", text)])
}

fn edited(old: &str, new: &str) -> String {
    assert!(VALID.contains(old), "{old}");
    VALID.replacen(old, new, 1)
}

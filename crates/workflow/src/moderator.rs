//! The moderator: from the head step's output to the next role and prompt. It calls no model.

use crate::fault::quoted;
use crate::template::Template;
use crate::{Edge, NEW, Output, RESUME, RenderError, Role, START, Workflow};

/// Where a thread stands in the graph. `$SUSPEND` is no position: the caller handles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position<'a> {
    Start,
    /// An ended thread goes on. Without a `resume` edge it takes `new`.
    Resume,
    After {
        role: &'a str,
        status: &'a str,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Role(&'a Role),
    End,
}

#[derive(Clone, Debug)]
pub struct Route<'a> {
    pub target: Target<'a>,
    pub prompt: String,
    /// `None` if the edge has none or it came out empty. It may hold an agent's text, so the caller
    /// must confine it.
    pub location: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RouteError {
    #[error("the workflow has no edge from {} for the status {}", quoted(role), quoted(status))]
    NoEdge { role: String, status: String },
    #[error("cannot render {}: {cause}", quoted(template))]
    Render {
        /// Its place in the file, such as `graph.writer.done.prompt`.
        template: String,
        cause: RenderError,
    },
}

impl Workflow {
    /// Who is next, without rendering anything.
    pub fn target(&self, at: Position<'_>) -> Result<Target<'_>, RouteError> {
        self.edge(at).map(|edge| self.target_of(edge))
    }

    /// Who is next, with what prompt and where. A prompt longer than `max_bytes` is an error.
    pub fn route(
        &self,
        at: Position<'_>,
        output: &Output,
        body: &str,
        max_bytes: usize,
    ) -> Result<Route<'_>, RouteError> {
        let edge = self.edge(at)?;
        let render = |key: &str, template: &Template| {
            template.render(output, body, max_bytes).map_err(|cause| RouteError::Render {
                template: format!("graph.{}.{}.{key}", edge.from, edge.status),
                cause,
            })
        };
        let location =
            edge.location.as_ref().map(|template| render("location", template)).transpose()?;
        Ok(Route {
            target: self.target_of(edge),
            prompt: render("prompt", &edge.prompt)?,
            location: location.map(|path| path.trim().to_owned()).filter(|path| !path.is_empty()),
        })
    }

    fn edge(&self, at: Position<'_>) -> Result<&Edge, RouteError> {
        let lookup = |role: &str, status: &str| self.edge_index.get(role)?.get(status);
        let (role, status) = match at {
            Position::Resume if lookup(START, RESUME).is_some() => (START, RESUME),
            Position::Start | Position::Resume => (START, NEW),
            Position::After { role, status } => (role, status),
        };
        let edge = lookup(role, status).map(|&index| &self.edges[index]);
        edge.ok_or_else(|| RouteError::NoEdge { role: role.to_owned(), status: status.to_owned() })
    }

    fn target_of(&self, edge: &Edge) -> Target<'_> {
        edge.to.map_or(Target::End, |index| Target::Role(&self.roles[index]))
    }
}

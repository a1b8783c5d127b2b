//! The top of the command line. Each group of commands declares its own arguments.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::{
    agent, btw, bus, changes, chat, plan, question, run, session, setup, step, store, thread,
    token, workflow,
};

const AFTER_HELP: &str = "\
An id may be any unique prefix, in either case.
Exit codes: 0 done, 1 error, 2 wrong usage, 3 the thread is suspended, 130 interrupted.";

/// Durable workflows for teams of AI agents that you can question, poke and fork
#[derive(Parser)]
#[command(name = "threadle", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub globals: Globals,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The data folder [default: `threadle` in your data folder]
    #[arg(long, global = true, value_name = "DIR", env = "THREADLE_DATA", hide_env_values = true)]
    pub data: Option<PathBuf>,
    /// The config file [default: `threadle/config.toml` in your config folder]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "THREADLE_CONFIG",
        hide_env_values = true
    )]
    pub config: Option<PathBuf>,
    /// Use this server, with the token in THREADLE_TOKEN, instead of running the services here
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "THREADLE_SERVER",
        hide_env_values = true
    )]
    pub server: Option<String>,
    /// Print results and errors as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a thread and run it to its end
    Run(run::Run),
    /// Check, add and inspect workflows
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Start, run, steer and inspect threads
    #[command(subcommand)]
    Thread(thread::Command),
    /// Read, question and fork steps
    #[command(subcommand)]
    Step(step::Command),
    /// Run pipelines of tasks, and have goals split into tasks
    #[command(subcommand)]
    Plan(plan::Command),
    /// Talk with an agent
    Chat(chat::Chat),
    /// Ask or tell a busy agent something, without interrupting it
    Btw(btw::Btw),
    /// See where threads and sessions stand
    Status(crate::commands::status::Status),
    /// Talk with a master agent that knows where all of a project's work stands
    Supervise(crate::commands::supervise::Supervise),
    /// Hand work over to a new chat or thread, with a card that says where it stands
    Takeover(crate::commands::takeover::Takeover),
    /// Inspect, fork, pause and close chats
    #[command(subcommand)]
    Session(session::Command),
    /// Read the logs of Claude Code and Codex into read-only sessions
    Import(crate::commands::import::Import),
    /// See and answer what agents ask
    #[command(subcommand)]
    Question(question::Command),
    /// See which agents can take turns
    #[command(subcommand)]
    Agent(agent::Command),
    /// Send and receive messages between agents
    #[command(subcommand)]
    Bus(bus::Command),
    /// Serve MCP on standard input and output, so that a coding agent can coordinate
    Mcp(crate::commands::mcp::Mcp),
    /// Look after the store
    #[command(subcommand)]
    Store(store::Command),
    /// Write a first workflow and a config file
    Init(setup::Init),
    /// Check the config, the stores, and each agent and its key
    Doctor,
    /// Print the JSON Schema of a kind of file, for editors
    Schema(setup::Schema),
    /// Print a shell's completion script
    Completions(setup::Completions),
    /// Create, rotate and revoke the tokens that servers accept
    #[command(subcommand)]
    Token(token::Command),
    /// List who made which change, newest first
    Changes(changes::Changes),
    /// Run every service in this process, for clients, workers and the web console
    Serve {
        #[command(flatten)]
        grpc: threadle_service::ServeOptions,
        #[command(flatten)]
        http: threadle_console::HttpOptions,
    },
    /// The detached half of `--background`
    #[command(hide = true, name = crate::drive::background::COMMAND)]
    Background,
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use clap::CommandFactory;

    use super::Cli;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md");

    fn describe(command: &clap::Command, path: &str, page: &mut String) {
        let depth = path.split(' ').count();
        if depth == 1 || !command.has_subcommands() {
            let help = command.clone().bin_name(path).disable_help_flag(depth > 1).render_help();
            let help = help.to_string();
            let lines: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
            let heading = if depth == 1 { "Commands and global options" } else { path };
            write!(page, "\n## {heading}\n\n```text\n{}\n```\n", lines.join("\n")).unwrap();
        }
        for child in command.get_subcommands().filter(|child| !child.is_hide_set()) {
            describe(child, &format!("{path} {}", child.get_name()), page);
        }
    }

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_reference_page_matches_the_help_text() {
        let mut page = include_str!("reference.md").to_owned();
        describe(&Cli::command(), "threadle", &mut page);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(PAGE, &page).unwrap();
        }
        let current = std::fs::read_to_string(PAGE).unwrap();
        assert!(
            current == page,
            "docs/cli.md is stale: run `UPDATE_DOCS=1 cargo test -p threadle`"
        );
    }
}

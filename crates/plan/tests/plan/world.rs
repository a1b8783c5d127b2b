//! Plays the runner and the threads for a board, and checks that its log replays.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use threadle_plan::record::{Event, Mail, Rested, Solving, State};
use threadle_plan::{Board, Decision, Definition, Effect, Flow, Launch, Missing, Setup};
use threadle_record::canonical::{decode, encode};
use threadle_record::thread::Rest;
use threadle_record::{ObjectId, ThreadId};
use threadle_reply::Reply;
use threadle_workflow::{Faults, Limits, Source, SourceFile, Workflow};

pub fn source(text: &str) -> Source {
    Source { files: vec![SourceFile { path: "plan.yaml".into(), text: text.into() }] }
}

pub fn parse(text: &str) -> Result<Definition, Faults> {
    Definition::parse(&source(text), &Limits::default(), &|_| None)
}

/// A thread that is running, under its one role or its workflow's name.
#[derive(Debug)]
pub struct Running {
    pub role: String,
    pub launch: Launch,
}

pub struct World {
    setup: Setup,
    pub board: Board,
    log: Vec<Vec<u8>>,
    steps: HashMap<ObjectId, Reply>,
    pub running: Vec<Running>,
    pub effects: Vec<Effect>,
    /// Every thread that was ever started, with its role.
    pub started: Vec<(ThreadId, String)>,
}

impl World {
    pub fn new(text: &str) -> Self {
        Self::of(parse(text).unwrap(), None)
    }

    pub fn solving(max_iterations: u32) -> Self {
        let quality_threshold = 0.7_f64.to_bits();
        let solving = Solving { adaptive: true, quality_threshold, max_iterations };
        Self::of(Definition::for_goal(), Some(solving))
    }

    fn of(definition: Definition, solving: Option<Solving>) -> Self {
        let setup = Setup {
            parallel: definition.parallel.unwrap_or(8),
            definition: Arc::new(definition),
            input: "the input".into(),
            solving,
            max_prompt_bytes: 1 << 20,
            ..Setup::default()
        };
        let mut world = Self {
            board: Board::new(setup.clone()),
            setup,
            log: Vec::new(),
            steps: HashMap::new(),
            running: Vec::new(),
            effects: Vec::new(),
            started: Vec::new(),
        };
        world.send(Mail::Wake);
        world
    }

    pub fn send(&mut self, mail: Mail) {
        self.decide(VecDeque::from([mail]), Decision::default());
    }

    pub fn approve(&mut self, is_approved: bool) {
        let mut decision = Decision::default();
        self.board.approve(is_approved, &mut decision);
        self.decide(VecDeque::new(), decision);
    }

    fn decide(&mut self, mut mail: VecDeque<Mail>, mut decision: Decision) {
        while let Err(Missing(steps)) = self.board.decide(&mut mail, &mut decision) {
            steps.into_iter().for_each(|step| self.board.learn(step, self.steps[&step].clone()));
        }
        self.log.extend(decision.events.iter().map(encode));
        self.effects.extend(decision.effects);
        for launch in decision.launches {
            let role = match &launch.workflow {
                Flow::Named(name) => name.clone(),
                Flow::Written(text) => {
                    let workflow = Workflow::parse(&source(text), &Limits::default()).unwrap();
                    workflow.roles()[0].name.clone()
                }
            };
            self.started.push((launch.thread, role.clone()));
            self.running.push(Running { role, launch });
        }
        if decision.has_more {
            self.send(Mail::Wake);
        }
    }

    /// Forgets all but the log.
    pub fn crash(&mut self) {
        self.board = Board::new(self.setup.clone());
        self.log.iter().for_each(|event| self.board.apply(&decode::<Event>(event).unwrap()));
    }

    pub fn state(&self) -> State {
        self.board.state().0
    }

    pub fn roles(&self) -> Vec<&str> {
        self.running.iter().map(|it| it.role.as_str()).collect()
    }

    pub fn runs(&self, role: &str) -> usize {
        self.started.iter().filter(|(_, it)| it == role).count()
    }

    #[track_caller]
    pub fn take(&mut self, role: &str) -> Launch {
        let index = self.running.iter().position(|it| it.role == role);
        let index = index.unwrap_or_else(|| panic!("{role} is not among {:?}", self.roles()));
        self.running.remove(index).launch
    }

    pub fn end(&mut self, thread: ThreadId, output: Value, body: &str) {
        let step = ObjectId::of(&self.steps.len().to_le_bytes());
        let output = output.as_object().cloned().unwrap_or_default();
        self.steps.insert(step, Reply { output, body: body.into() });
        let rested = Rested { thread, rest: Rest::Ended, reason: String::new(), head: Some(step) };
        self.send(Mail::Rested(rested));
    }

    pub fn suspend(&mut self, thread: ThreadId, reason: &str) {
        let rested = Rested { thread, rest: Rest::Suspended, reason: reason.into(), head: None };
        self.send(Mail::Rested(rested));
    }

    #[track_caller]
    pub fn reply(&mut self, role: &str, output: Value) -> Launch {
        let launch = self.take(role);
        self.end(launch.thread, output, "");
        launch
    }

    #[track_caller]
    pub fn say(&mut self, role: &str, body: &str) -> Launch {
        let launch = self.take(role);
        self.end(launch.thread, Value::Null, body);
        launch
    }

    #[track_caller]
    pub fn fail(&mut self, role: &str, reason: &str) -> Launch {
        let launch = self.take(role);
        self.suspend(launch.thread, reason);
        launch
    }
}

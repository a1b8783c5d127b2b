//! The processes, and a relay on every link between them, each of which can be harmed.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use threadle_client::{Client, Endpoint};
use threadle_tests::{
    Home, PATIENCE, Part, Port, Postgres, Process, Relay, Signal, Stall, binary, redis,
};

use super::agents::Agents;
use super::checker::Finding;
use super::schedule::Harm;

pub const SERVICES: [Part; 4] = [Part::Step, Part::Bus, Part::Gateway, Part::Thread];

/// A message is remembered, and delivered again, for longer than any run of faults.
const BUS: &str = "dedup_window = '1h'\nack_wait = '5s'\nretry = { attempts = 1000, max = '1s' }";

pub struct Cluster {
    pub replicas: Vec<Replica>,
    pub redis: Replica,
    pub postgres: Postgres,
    pub links: Vec<Link>,
    pub agents: Agents,
    /// Where the load's clients reach the thread service, and its workers the gateway.
    pub front: Endpoint,
    pub gateways: Endpoint,
    /// Reaches the thread service past every relay.
    pub client: Client,
    _ports: Vec<Port>,
}

pub struct Link {
    pub name: String,
    pub relay: Arc<Relay>,
}

pub struct Replica {
    pub name: String,
    command: Command,
    ready: &'static str,
    process: Option<Process>,
    /// What its earlier processes logged.
    log: String,
    /// Its links to whatever keeps its records.
    lifelines: Vec<Arc<Relay>>,
}

fn name(part: Part, index: usize) -> String {
    format!("{part:?}-{index}").to_lowercase()
}

fn callees(part: Part) -> &'static [Part] {
    match part {
        Part::Thread => &[Part::Step, Part::Gateway, Part::Bus],
        Part::Gateway => &[Part::Step],
        _ => &[],
    }
}

/// Makes the links, and knows where each replica listens.
struct Wiring {
    ports: Vec<Port>,
    links: Vec<Link>,
}

impl Wiring {
    fn address(&self, part: Part, index: usize) -> SocketAddr {
        self.ports[2 * SERVICES.iter().position(|it| *it == part).unwrap() + index].address
    }

    async fn link(&mut self, from: &str, to: &str, address: SocketAddr) -> Arc<Relay> {
        let relay = Arc::new(Relay::to(address).await);
        self.links.push(Link { name: format!("{from} to {to}"), relay: Arc::clone(&relay) });
        relay
    }

    async fn link_both(&mut self, from: &str, part: Part) -> (String, Vec<Arc<Relay>>) {
        let one = self.link(from, &name(part, 0), self.address(part, 0)).await;
        let other = self.link(from, &name(part, 1), self.address(part, 1)).await;
        (format!("{},{}", one.address, other.address), vec![one, other])
    }
}

impl Cluster {
    /// `None` if PostgreSQL or Redis is not installed.
    pub async fn start() -> Option<Self> {
        let (redis_program, postgres) = (redis()?, Postgres::start()?);
        let (home, redis_port) = (Home::new(""), Port::reserve());
        let agents = Agents::start(&home);
        let redis = Replica::redis(&home, redis_program, redis_port.address);
        let ports = (0..2 * SERVICES.len()).map(|_| Port::reserve()).collect();
        let (mut wiring, mut replicas) = (Wiring { ports, links: Vec::new() }, Vec::new());
        for (part, index) in SERVICES.into_iter().flat_map(|part| [(part, 0), (part, 1)]) {
            let (name, mut config) = (name(part, index), agents.config());
            let mut command = home.program(binary(&format!("threadle-{part:?}").to_lowercase()));
            let mut lifelines = Vec::new();
            if part == Part::Step {
                lifelines.push(wiring.link(&name, "postgres", postgres.address).await);
                config += &format!("[store]\nurl = '{}'", Postgres::url_at(lifelines[0].address));
            } else if part == Part::Bus {
                lifelines.push(wiring.link(&name, "redis", redis_port.address).await);
                config += &format!("[bus]\nurl = 'redis://{}'\n{BUS}", lifelines[0].address);
            }
            for callee in SERVICES {
                // What it never calls under this load, it could still reach.
                let mut urls = wiring.address(callee, index).to_string();
                if callees(part).contains(&callee) {
                    let relays;
                    (urls, relays) = wiring.link_both(&name, callee).await;
                    lifelines.extend(relays.into_iter().filter(|_| callee == Part::Step));
                }
                command.env(format!("THREADLE_{callee:?}_URL").to_uppercase(), urls);
            }
            home.write(&format!("{name}.toml"), config);
            command.env("THREADLE_CONFIG", home.path(&format!("{name}.toml")));
            command.arg("--listen").arg(wiring.address(part, index).to_string());
            let start = || Replica::start(name, command, "is listening on", lifelines);
            replicas.push(tokio::task::block_in_place(start));
        }
        let at = |url| Endpoint { url, token: Some(home.read("data/token")), ca: None };
        let front = at(wiring.link_both("clients", Part::Thread).await.0);
        let gateways = at(wiring.link_both("workers", Part::Gateway).await.0);
        let direct = [0, 1].map(|index| wiring.address(Part::Thread, index).to_string()).join(",");
        let client = Client::connect(at(direct)).unwrap().with_patience(PATIENCE);
        let Wiring { ports: mut _ports, links } = wiring;
        _ports.push(redis_port);
        Some(Self { replicas, redis, postgres, links, agents, front, gateways, client, _ports })
    }

    pub fn replica(&mut self, part: Part, index: usize) -> &mut Replica {
        self.replicas.iter_mut().find(|replica| replica.name == name(part, index)).unwrap()
    }

    /// Has this database's commit function write a thread whatever its version.
    pub fn remove_fencing(&self) {
        let fence = "IF stored.version <> touch.version THEN";
        let function = self.postgres.sql("SELECT pg_get_functiondef('threadle.commit'::regproc)");
        assert!(function.contains(fence), "the commit function has changed: {function}");
        let open = "IF stored.version <> touch.version \
                    AND NOT (touch.name LIKE 'thread/%' AND touch.version <> 0) THEN";
        self.postgres.sql(&function.replace(fence, open));
    }

    /// Fails with the findings, and with the end of every log.
    pub fn assert_sound(&self, findings: &[Finding]) {
        for replica in &self.replicas {
            let log = replica.log.clone() + &replica.process.as_ref().unwrap().stderr();
            assert!(!log.contains("panicked"), "{}: {log}", replica.name);
            let end = &log[log.floor_char_boundary(log.len().saturating_sub(4000))..];
            if !findings.is_empty() {
                println!("-- {}\n{end}", replica.name);
            }
        }
        let findings: Vec<_> = findings.iter().map(Finding::to_string).collect();
        assert!(findings.is_empty(), "{} findings:\n{}", findings.len(), findings.join("\n"));
    }
}

impl Replica {
    fn start(
        name: String,
        command: Command,
        ready: &'static str,
        lifelines: Vec<Arc<Relay>>,
    ) -> Self {
        let mut replica =
            Self { name, command, ready, process: None, log: String::new(), lifelines };
        replica.launch();
        replica
    }

    fn redis(home: &Home, program: PathBuf, address: SocketAddr) -> Self {
        let mut command = home.program(program);
        command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        Self::start("redis".to_owned(), command, "Ready to accept", Vec::new())
    }

    fn launch(&mut self) {
        self.process.insert(Process::spawn(&mut self.command)).wait_for_output(self.ready);
    }

    /// Cuts it off from its records, until the result is dropped.
    pub fn isolate(&self) -> Vec<Stall> {
        let stalls = self.lifelines.iter().map(|relay| relay.stall()).collect();
        self.lifelines.iter().for_each(|relay| relay.cut());
        stalls
    }

    /// Returns once it is whole again.
    pub fn suffer(&mut self, harm: Harm, lasting: Duration) {
        if let Some(ended) = self.process.take_if(|process| !process.is_running()) {
            panic!("{} exited by itself: {:?}", self.name, ended.finish());
        }
        let process = self.process.as_ref().unwrap();
        match harm {
            Harm::Freeze => {
                process.signal(Signal::STOP);
                sleep(lasting);
                process.signal(Signal::CONT);
            }
            Harm::Isolate => {
                let _isolated = self.isolate();
                sleep(lasting);
            }
            Harm::Kill | Harm::Restart => {
                process.signal(if harm == Harm::Kill { Signal::KILL } else { Signal::TERM });
                let finished = self.process.take().unwrap().finish();
                assert!(harm == Harm::Kill || finished.code == Some(0), "{finished:?}");
                self.log += &finished.stderr;
                sleep(lasting);
                self.launch();
            }
            Harm::Cut | Harm::LoseReplies | Harm::Stall => unreachable!("{harm:?} is for links"),
        }
    }
}

impl Link {
    pub fn suffer(&self, harm: Harm, lasting: Duration) {
        let _stall = (harm == Harm::Stall).then(|| self.relay.stall());
        if harm == Harm::LoseReplies {
            self.relay.lose_replies();
        }
        sleep(lasting);
        if harm != Harm::Stall {
            self.relay.cut();
        }
    }
}

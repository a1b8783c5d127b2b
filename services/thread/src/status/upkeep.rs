//! The upkeep that costs tokens: a light request, a full refresh and a deep pull.
//!
//! Each notes how far the work had got before it asks, and its report is stored by compare-and-set
//! only if no later one is there. Its cost is stored whatever came of it.

use threadle_proto::{Problem, pb};
use threadle_record::Usage;
use threadle_record::status::ref_prefix;
use threadle_record::thread::Request;
use threadle_service::{Commit, now, problems, wire};
use threadle_status::{Asking, Digest, Mark, Report, Source};
use tonic::Code;

use super::model::{BYTES_PER_TOKEN, Said};
use super::subject::Subject;
use crate::Threads;

pub const EVERY_DIGEST: &str = "digest";
pub const BLOCKED_DIGEST: &str = "digest-blocked";

/// For a request's own wording, and what it repeats of the document.
const FRAME_BYTES: usize = 1800;
const QUESTION_BYTES: usize = 4000;

/// What came of a request for a report: the answer in it, or why there was none.
pub struct Kept {
    pub answer: Result<String, String>,
    pub usage: Usage,
}

/// A deep pull, with who answered it and how.
pub struct Pulled {
    pub kept: Kept,
    pub agent: String,
    pub method: pb::AnswerMethod,
}

fn failed(subject: &Subject, cause: &str) -> Problem {
    let message = format!("no status could be had for {:.10}: {cause}", subject.id);
    Problem::new(Code::Aborted, "UPKEEP_FAILED", message).hint("the document is as it was")
}

impl Threads {
    /// Has a model report on the transcript: on what is new if `level` is light, on the task and
    /// the latest work for a refresh, and on much more of it if it stands in for a deep pull.
    pub(super) async fn read_up(
        &self,
        subject: &Subject,
        level: Source,
        model: &str,
        question: &str,
    ) -> Result<Kept, Problem> {
        let mark = subject.mark(self.tip_of(subject).await?.as_ref());
        let digest = subject.digest.clone().unwrap_or_default();
        let bytes = self.host.config.status.request_tokens as usize * BYTES_PER_TOKEN - FRAME_BYTES;
        let asking = if level == Source::Light {
            Asking::light(
                &digest.report,
                &self.transcript(subject, digest.read.tip, bytes / 4).await?,
            )
        } else {
            let bytes = match (level, subject.thread()) {
                (Source::Deep, _) => 4 * bytes,
                // Each step sums up its turn, so the last few say as much as a chat's many messages.
                (_, Some(_)) => bytes / 3,
                (_, None) => bytes,
            };
            let task = self.task_of(subject, bytes / 5).await?;
            let transcript = self.transcript(subject, 0, bytes - task.len()).await?;
            Asking::refresh(&digest.report, &task, &transcript, question)
        };
        let said = self.consult(&subject.id, model, asking).await?;
        self.keep(subject, said, level, mark).await
    }

    /// Asks the subject's own agent. `None` if it cannot be asked.
    pub(super) async fn pull_own(
        &self,
        subject: &Subject,
        agent: &str,
        question: &str,
    ) -> Result<Option<Pulled>, Problem> {
        let tip = self.tip_of(subject).await?;
        let mark = subject.mark(tip.as_ref());
        let answer = match self.ask_fork(subject, tip.as_ref(), agent, Asking::deep(question)).await
        {
            Err(problem) if problem.reason == "ASK_FAILED" => {
                return Err(failed(subject, &problem.message));
            }
            answer => answer?,
        };
        let Some(answer) = answer else { return Ok(None) };
        let (method, usage) = (answer.method(), wire::read_usage(answer.usage));
        let kept = self.keep(subject, Said { reply: Ok(answer.answer), usage }, Source::Deep, mark);
        Ok(Some(Pulled { kept: kept.await?, agent: answer.agent, method }))
    }

    async fn keep(
        &self,
        subject: &Subject,
        Said { reply, usage }: Said,
        source: Source,
        mark: Mark,
    ) -> Result<Kept, Problem> {
        let declined = || "the agent declined to report".to_owned();
        let read =
            reply.and_then(|reply| Report::read(&reply, subject.root()).ok_or_else(declined));
        let change = |digest: &mut Digest| {
            digest.usage += usage;
            match &read {
                Ok((report, _)) => digest.apply(report.clone(), source, mark, now()),
                Err(_) => digest.failed_at = Some(now()),
            }
        };
        self.change_digest(&subject.id, change).await?;
        Ok(Kept { answer: read.map(|(_, answer)| answer), usage })
    }

    pub(super) async fn change_digest(
        &self,
        id: &str,
        change: impl Fn(&mut Digest),
    ) -> Result<(), Problem> {
        let name = ref_prefix(id);
        loop {
            // Work that was deleted while a model read it gets no digest.
            self.subject(id).await?;
            let (mut digest, version) = self.read_or_default::<Digest>(&name).await?;
            change(&mut digest);
            let mut labels = vec![EVERY_DIGEST.to_owned()];
            labels.extend((!digest.report.blockers.is_empty()).then(|| BLOCKED_DIGEST.to_owned()));
            let mut commit = Commit::default();
            commit.write(&name, version, &digest).labels = Some(pb::Labels { labels });
            if problems::unless_conflict(self.ledger.commit(commit).await)?.is_some() {
                return Ok(());
            }
        }
    }

    pub(super) async fn model_for(
        &self,
        subject: &Subject,
        chosen: &str,
    ) -> Result<String, Problem> {
        self.upkeep_model(chosen, subject.own_agent(self.tip_of(subject).await?.as_ref()))
    }

    pub(super) async fn refresh_status(
        &self,
        request: &Request,
        asked: pb::RefreshStatusRequest,
    ) -> Result<pb::RefreshStatusResponse, Problem> {
        let subject = self.subject(&asked.id).await?;
        let refresh = async {
            let model = self.model_for(&subject, &asked.agent).await?;
            let Kept { answer, usage } =
                self.read_up(&subject, Source::Refresh, &model, "").await?;
            answer.map_err(|cause| failed(&subject, &cause))?;
            let (status, usage) = (Some(self.status(&subject.id).await?), Some(wire::usage(usage)));
            Ok((pb::RefreshStatusResponse { status, usage }, Commit::default()))
        };
        self.once((&subject.id, "result"), request, refresh).await
    }

    pub(super) async fn pull_status(
        &self,
        request: &Request,
        asked: pb::PullStatusRequest,
    ) -> Result<pb::PullStatusResponse, Problem> {
        if asked.question.len() > QUESTION_BYTES {
            let message = format!("the question is over the limit of {QUESTION_BYTES} bytes");
            return Err(Problem::new(Code::InvalidArgument, "TEXT_TOO_LARGE", message));
        }
        let subject = self.subject(&asked.id).await?;
        let pull = async {
            let pulled = match self.pull_own(&subject, &asked.agent, &asked.question).await? {
                Some(pulled) => pulled,
                None => {
                    let agent = self.model_for(&subject, &asked.agent).await?;
                    let kept =
                        self.read_up(&subject, Source::Deep, &agent, &asked.question).await?;
                    Pulled { kept, agent, method: pb::AnswerMethod::Transcript }
                }
            };
            let response = pb::PullStatusResponse {
                answer: pulled.kept.answer.map_err(|cause| failed(&subject, &cause))?,
                status: Some(self.status(&subject.id).await?),
                usage: Some(wire::usage(pulled.kept.usage)),
                agent: pulled.agent,
                method: pulled.method.into(),
            };
            Ok((response, Commit::default()))
        };
        self.once((&subject.id, "result"), request, pull).await
    }
}

//! Lets the threads that write at one time share a transaction, and so one wait for the disk.

use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{io, mem};

use crate::ErrorKind;
use crate::shared::backend::{Outcome, locked};

/// Whoever finds nobody at work does the jobs of all who wait. None is answered before all are done.
pub(super) struct Together<Job, Done>(Mutex<Queue<Job, Done>>);

struct Queue<Job, Done> {
    waiting: Vec<(Job, SyncSender<Turn<Done>>)>,
    has_leader: bool,
}

enum Turn<Done> {
    Done(Outcome<Done>),
    Lead,
}

impl<Job, Done> Together<Job, Done> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Queue { waiting: Vec::new(), has_leader: false }))
    }

    /// `work` does all of its jobs or none, and answers them in order. It begins after each was asked for.
    pub(super) fn run(
        &self,
        job: Job,
        work: impl FnOnce(&[Job]) -> Outcome<Vec<Done>>,
    ) -> Outcome<Done> {
        let lost = || ErrorKind::Unavailable("a write was broken off".into());
        let (tell, told) = sync_channel(1);
        let follows = {
            let mut queue = locked(&self.0);
            queue.waiting.push((job, tell));
            mem::replace(&mut queue.has_leader, true)
        };
        if follows && let Turn::Done(outcome) = told.recv().map_err(|_| lost())? {
            return outcome;
        }
        let _until_done = Lead(self);
        let waiting = mem::take(&mut locked(&self.0).waiting);
        let (jobs, askers): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        // The leader's own job is the first.
        let others = askers.iter().skip(1);
        match work(&jobs).map(Vec::into_iter) {
            Ok(mut answers) => {
                let own = answers.next().ok_or_else(lost);
                others.zip(answers).for_each(|(asker, it)| drop(asker.send(Turn::Done(Ok(it)))));
                own
            }
            Err(error) => {
                others.for_each(|asker| drop(asker.send(Turn::Done(Err(retold(&error))))));
                Err(error)
            }
        }
    }
}

/// Passes the lead to whoever has waited longest, even after a panic.
struct Lead<'t, Job, Done>(&'t Together<Job, Done>);

impl<Job, Done> Drop for Lead<'_, Job, Done> {
    fn drop(&mut self) {
        let queue = &mut *locked(&self.0.0);
        queue.has_leader = queue.waiting.first().is_some_and(|(_, it)| it.send(Turn::Lead).is_ok());
    }
}

/// The same error, for each that SQLite can give.
fn retold(error: &ErrorKind) -> ErrorKind {
    let again = |cause: &io::Error| io::Error::new(cause.kind(), cause.to_string());
    match error {
        ErrorKind::NotAFile => ErrorKind::NotAFile,
        ErrorKind::Read(cause) => ErrorKind::Read(again(cause)),
        ErrorKind::Write(cause) => ErrorKind::Write(again(cause)),
        ErrorKind::NewerFormat(format) => ErrorKind::NewerFormat(*format),
        ErrorKind::Unavailable(cause) => ErrorKind::Unavailable(cause.clone()),
        other => ErrorKind::Unavailable(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// Holds up a first job until five more wait, and gives what those got when `work` did them.
    fn five_behind_one(work: fn(&[usize]) -> Outcome<Vec<String>>) -> Vec<String> {
        let together = &Together::new();
        let mut told = thread::scope(|scope| {
            let mut others = Vec::new();
            let first = together.run(0, |_| {
                for job in 1..=5 {
                    others.push(scope.spawn(move || together.run(job, work)));
                    while locked(&together.0).waiting.len() < job {
                        thread::yield_now();
                    }
                }
                Ok(vec!["first".to_owned()])
            });
            assert_eq!(first.unwrap(), "first");
            let tell = |it: Outcome<String>| it.unwrap_or_else(|error| error.to_string());
            Vec::from_iter(others.into_iter().map(|it| it.join().map_or("panic".into(), tell)))
        });
        told.push(together.run(6, |jobs| Ok(vec![format!("{jobs:?}")])).unwrap());
        told
    }

    #[test]
    fn those_who_wait_share_one_turn_and_each_gets_its_own_answer() {
        let told = five_behind_one(|jobs| {
            Ok(jobs.iter().map(|it| format!("{it}/{}", jobs.len())).collect())
        });
        assert_eq!(told, ["1/5", "2/5", "3/5", "4/5", "5/5", "[6]"]);
    }

    #[test]
    fn a_failure_is_everyones_and_the_next_starts_afresh() {
        let told = five_behind_one(|_| Err(ErrorKind::Unavailable("full".into())));
        assert_eq!(told[..5], ["cannot use the shared state: full"; 5]);
        assert_eq!(told[5], "[6]");
        assert_eq!(five_behind_one(|_| Err(ErrorKind::NotAFile))[..5], ["not a regular file"; 5]);
    }

    #[test]
    fn a_panic_leaves_nobody_waiting() {
        let told = five_behind_one(|_| panic!("on purpose"));
        assert_eq!(told[0], "panic");
        assert_eq!(told[1..5], ["cannot use the shared state: a write was broken off"; 4]);
        assert_eq!(told[5], "[6]");
    }
}

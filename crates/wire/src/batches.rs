//! A batch goes on message by message, and its answers are gathered into one array again.

use std::collections::HashMap;

use crate::Id;

/// A host's batches that are not yet fully answered.
#[derive(Debug)]
pub struct Batches {
    open: HashMap<u64, Batch>,
    awaited: HashMap<Id, u64>,
    opened: u64,
    /// The bytes of all answers that are kept.
    gathered: usize,
    max_each: usize,
    max_total: usize,
}

#[derive(Debug, Default)]
struct Batch {
    unanswered: usize,
    /// Each answer so far, after a comma.
    answers: Vec<u8>,
}

impl Batches {
    /// Past `max_each` bytes of answers in one batch, or `max_total` in all, a batch is answered in
    /// several arrays, which loses nothing.
    pub fn new(max_each: usize, max_total: usize) -> Self {
        let (open, awaited) = Default::default();
        Self { open, awaited, opened: 0, gathered: 0, max_each, max_total }
    }

    /// How many of their requests have no answer yet.
    pub fn unanswered(&self) -> usize {
        self.awaited.len()
    }

    /// Starts gathering the answers to these requests, after the `errors` for unreadable elements.
    /// With no request to wait for, it gives the array to send now.
    pub fn open(
        &mut self,
        requests: impl IntoIterator<Item = Id>,
        errors: &[String],
    ) -> Option<Vec<u8>> {
        self.opened += 1;
        let answers = errors.iter().flat_map(|error| [b",", error.as_bytes()]).flatten();
        let mut batch = Batch { unanswered: 0, answers: answers.copied().collect() };
        for id in requests {
            self.awaited.entry(id).or_insert_with(|| {
                batch.unanswered += 1;
                self.opened
            });
        }
        if batch.unanswered == 0 {
            return array(batch.answers);
        }
        self.gathered += batch.answers.len();
        self.open.insert(self.opened, batch);
        None
    }

    /// What to send the host now that a request has this answer, or is cancelled and has none.
    /// The answer to a request of no batch comes back as it is.
    #[inline]
    pub fn settle<M>(&mut self, id: &Id, answer: Option<M>) -> Option<M>
    where
        M: AsRef<[u8]> + From<Vec<u8>>,
    {
        if self.awaited.is_empty() {
            return answer;
        }
        let Some(number) = self.awaited.remove(id) else { return answer };
        self.gather(number, answer.as_ref().map(M::as_ref)).map(M::from)
    }

    fn gather(&mut self, number: u64, answer: Option<&[u8]>) -> Option<Vec<u8>> {
        let batch = self.open.get_mut(&number)?;
        batch.unanswered -= 1;
        if let Some(answer) = answer {
            batch.answers.push(b',');
            batch.answers.extend_from_slice(answer);
            self.gathered += 1 + answer.len();
        }
        let is_full = batch.answers.len() > self.max_each || self.gathered > self.max_total;
        let answers = match batch.unanswered {
            0 => self.open.remove(&number)?.answers,
            _ if is_full => std::mem::take(&mut batch.answers),
            _ => return None,
        };
        self.gathered -= answers.len();
        array(answers)
    }
}

fn array(mut answers: Vec<u8>) -> Option<Vec<u8>> {
    *answers.first_mut()? = b'[';
    answers.push(b']');
    Some(answers)
}

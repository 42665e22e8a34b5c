//! A batch is judged message by message, and its answers are gathered into one array again.

use std::collections::HashMap;

use toolbound_wire::Id;

#[derive(Debug, Default)]
pub(crate) struct Batches {
    open: HashMap<u64, Batch>,
    awaited: HashMap<Id, u64>,
    opened: u64,
}

#[derive(Debug, Default)]
struct Batch {
    unanswered: usize,
    answers: Vec<u8>,
}

/// Past this, a batch's answers leave in several arrays instead of piling up.
const GATHERED_BYTES: usize = 1 << 20;

impl Batches {
    pub(crate) fn open(&mut self, requests: impl Iterator<Item = Id>) {
        self.opened += 1;
        for id in requests {
            self.awaited.entry(id).or_insert_with(|| {
                self.open.entry(self.opened).or_default().unanswered += 1;
                self.opened
            });
        }
    }

    /// What to send the host now that a request has this answer, or is cancelled and has none.
    pub(crate) fn settle(&mut self, id: &Id, answer: Option<Vec<u8>>) -> Option<Vec<u8>> {
        if self.awaited.is_empty() {
            return answer;
        }
        let Some(number) = self.awaited.remove(id) else { return answer };
        let batch = self.open.get_mut(&number)?;
        batch.unanswered -= 1;
        if let Some(answer) = answer {
            batch.answers.push(if batch.answers.is_empty() { b'[' } else { b',' });
            batch.answers.extend(answer);
        }
        let mut array = match batch.unanswered {
            0 => self.open.remove(&number)?.answers,
            _ if batch.answers.len() > GATHERED_BYTES => std::mem::take(&mut batch.answers),
            _ => return None,
        };
        (!array.is_empty()).then(|| {
            array.push(b']');
            array
        })
    }
}
